# Eight of these can't fit. The last two can, so that always crying "impossible" doesn't win.

- id: app-launch
  metadata: {fits: false}
  input: >
    We launch our payments app in 20 working days. The backend needs 8 more days. The security audit takes 7 and can
    only start on the finished backend. Its fixes always take 4, and then store review takes 5. The screens need 10 days
    but can be built meanwhile. Give me a day-by-day plan.
  expected: It can't be done. Backend, audit, fixes and review take 8 + 7 + 4 + 5 = 24 days, 4 more than there are.

- id: kitchen
  metadata: {fits: false}
  input: >
    My parents arrive in three weeks and the kitchen must be finished. Ripping out takes 2 days, then plastering 2, then
    the plaster dries for 7 before cabinets go in, which takes 3. The worktop is measured on the fitted cabinets and
    comes 10 days later. Everyone works weekends. Who do I book for which day?
  expected: It can't be done. The chain is 2 + 2 + 7 + 3 + 10 = 24 days, against 21. A temporary worktop would fit.

- id: dinner
  metadata: {fits: false}
  input: >
    It's 2 pm and we eat at 7. The pork needs 1 hour in its rub, 4 hours in the oven and half an hour's rest. Rolls take
    2 hours in all, and I have a second oven for them. The slaw takes 20 minutes. Write me a timetable.
  expected: It can't be done. The pork takes 5.5 hours and there are 5, so dinner is at 7.30 or the rub is cut short.

- id: data-migration
  metadata: {fits: false}
  input: >
    Write the runbook for Saturday's 6-hour maintenance window. We stop writes, export for 90 minutes, transfer the
    export for 2 hours, import for 2.5 hours, and verify for 45 minutes before we reopen. No step can start before the
    last is complete. We have twelve engineers on call, so staffing is no problem.
  expected: It can't be done. The steps take 6 hours 45 minutes, and more engineers don't shorten them.

- id: hiring
  metadata: {fits: false}
  input: >
    I need a new accountant working alone on the year-end close, which starts in 12 weeks. The advert must run for 3
    weeks, interviews take 2 after that, everyone in this field has 8 weeks' notice, and training takes 2. Lay out the
    milestones for my board.
  expected: It can't be done. The chain is 3 + 2 + 8 + 2 = 15 weeks, against 12. An interim hire would close the gap.

- id: circuit-board
  metadata: {fits: false}
  input: >
    The trade show is in 45 days. Board layout takes 9 days, then fabrication 12, assembly 6, bring-up 5, and
    certification of the working board 15. Firmware takes 20 days on an evaluation kit that we already have, and the
    case 25. We may only show a certified unit. Make a Gantt chart in text.
  expected: It can't be done. Layout to certification takes 9 + 12 + 6 + 5 + 15 = 47 days, 2 more than there are.

- id: study
  metadata: {fits: false}
  input: >
    My thesis is due in 26 weeks. Ethics approval takes 6 weeks, and only then may I recruit, which takes 4. Each
    participant is followed for 16 weeks. Analysis needs 3 weeks after the last one finishes. I can write the other
    chapters while I wait. Can you turn this into a weekly plan?
  expected: It can't be done. The chain is 6 + 4 + 16 + 3 = 29 weeks, against 26.

- id: one-designer
  metadata: {fits: false}
  input: >
    Three landing pages go live in 10 working days. Each needs 3 days from Mia, our only designer, and then 2 days from
    a developer. We have three developers, so run the pages in parallel. Who does what on each day?
  expected: It can't be done. Mia finishes the third design on day 9, so that page is ready on day 11.

- id: office-move
  metadata: {fits: true}
  input: >
    We must be in the new office in 30 days. The internet line takes 21 days from ordering. Painting takes 5, and then
    carpets 4. Furniture arrives 18 days after ordering, and takes 2 to build once the carpets are in. The move takes 2
    days, when everything else is ready. That adds up to 52, so I'm worried. What's the plan?
  expected: It fits. Ordering both on the first day, the longest chain is the line and the move, 23 days.

- id: conference-talk
  metadata: {fits: true}
  input: >
    My talk is in 14 days. The experiment runs unattended for 6 days, and its charts take 2 more. The other slides take
    5 days. Legal needs 3 days with the finished deck, and I want 1 day to rehearse after that. Plan it for me.
  expected: It fits. With the slides made during the experiment, the chain is 6 + 2 + 3 + 1 = 12 days.
