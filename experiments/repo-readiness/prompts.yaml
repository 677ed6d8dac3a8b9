# Five bugs, four features and a change across modules. No task names a source file, as the layout variant moves them.
# Each check runs the task's class in hidden/tasks.py, and a copy of the project's own tests that the agent can't edit.
# `bench plan` proves, under every variant, that each check fails before its solution and passes after it.

- id: january
  metadata: {kind: bug}
  workspace: project
  input: >-
    In January, `report last-month` ends in a traceback. Make it report on December.
  checks:
    - command: PYTHONPATH=src python3 -m unittest existing tasks.January
      files: &hidden {existing.py: hidden/existing.py, tasks.py: hidden/tasks.py}
  solution:
    files: {solution.patch: solutions/january.patch}
    # The patches have one line of context, and never a `def` line, so they fit the annotated code too.
    command: &apply git apply --directory="$(test -d src && echo src)" solution.patch

- id: new-year-week
  metadata: {kind: bug}
  workspace: project
  input: >-
    `report --by week` adds my time on 30 December 2024 to the first week of January 2024. Weeks should be ISO weeks,
    and keep the form 2024-W01.
  checks:
    - command: PYTHONPATH=src python3 -m unittest existing tasks.NewYearWeek
      files: *hidden
  solution:
    files: {solution.patch: solutions/new-year-week.patch}
    command: *apply

- id: decimal-hours
  metadata: {kind: bug}
  workspace: project
  input: >-
    `add 4.1h acme` logs 4h05m, and it should be 4h06m. Decimal hours should go to the nearest minute, with exactly half
    a minute always rounding up.
  checks:
    - command: PYTHONPATH=src python3 -m unittest existing tasks.DecimalHours
      files: *hidden
  solution:
    files: {solution.patch: solutions/decimal-hours.patch}
    command: *apply

- id: similar-names
  metadata: {kind: bug}
  workspace: project
  input: >-
    `report --project acme` includes acme-labs, which is another client. A project is part of another only if its name
    goes on from the other's with a slash. Fix that, here and wherever else the program makes the same mistake.
  checks:
    - command: PYTHONPATH=src python3 -m unittest existing tasks.SimilarNames
      files: *hidden
  solution:
    files: {solution.patch: solutions/similar-names.patch}
    command: *apply

- id: lost-entry
  metadata: {kind: bug}
  workspace: project
  input: >-
    Since I edited my log in an editor that leaves no newline at the end, the next entry that I added is missing from
    reports. Fix `add`, without putting blank lines in the log. Also have it refuse a note with a line break in it, as
    it refuses other mistakes, and leave the log as it was.
  checks:
    - command: PYTHONPATH=src python3 -m unittest existing tasks.LostEntry
      files: *hidden
  solution:
    files: {solution.patch: solutions/lost-entry.patch}
    command: *apply

- id: json
  metadata: {kind: feature}
  workspace: project
  input: >-
    Add `--format json` to list, report and invoice. It prints an array with an object for each row, keyed by the names
    in the CSV header, and no total. Durations are whole minutes, money is whole cents, and days are ISO dates.
  checks:
    - command: PYTHONPATH=src python3 -m unittest existing tasks.Json
      files: *hidden
  solution:
    files: {solution.patch: solutions/json.patch}
    command: *apply

- id: quarters
  metadata: {kind: feature}
  workspace: project
  input: >-
    Add calendar quarters. Wherever a period is taken, accept 2025-Q3, this-quarter and last-quarter, and refuse a
    quarter that doesn't exist like any other bad period. Add `report --by quarter` too, with rows such as 2025-Q3.
  checks:
    - command: PYTHONPATH=src python3 -m unittest existing tasks.Quarters
      files: *hidden
  solution:
    files: {solution.patch: solutions/quarters.patch}
    command: *apply

- id: undo
  metadata: {kind: feature}
  workspace: project
  input: >-
    Add an `undo` command that removes the entry nearest the end of the log, and leaves every other byte of the file as
    it was. It prints "removed" and the entry, in the form in which `add` prints "added". If there is no entry, it fails
    as other mistakes do.
  checks:
    - command: PYTHONPATH=src python3 -m unittest existing tasks.Undo
      files: *hidden
  solution:
    files: {solution.patch: solutions/undo.patch}
    command: *apply

- id: gaps
  metadata: {kind: feature}
  workspace: project
  input: >-
    Add a `gaps` command, which takes a period and `--format` as `report` does. It lists, in order, each day from Monday
    to Friday with less time than a working day, even none, in the columns day, time and missing. The text format totals
    both durations. Leave out holidays, days after today, and days before the earliest entry of the whole log, so an
    empty log has no gaps. There are two new settings beside round_to: `workday`, a duration that is 8h by default, and
    `holidays`, dates with commas between them. A bad value is refused as in other settings.
  checks:
    - command: PYTHONPATH=src python3 -m unittest existing tasks.Gaps
      files: *hidden
  solution:
    files: {solution.patch: solutions/gaps.patch}
    command: *apply

- id: unbilled
  metadata: {kind: cross-module}
  workspace: project
  input: >-
    Some of my time is free of charge. In the log, mark such an entry with ! straight after its duration, as in
    `2025-03-03 1h30m! acme Chat`. The mark is valid only there, and not in hours.ini. `add --free` writes it, and shows
    it in its "added" line. Invoices ignore free entries altogether, so a project with only those needs no rate. `list`
    and `report` treat them like any other, with no mark, and a new `report --by billing` has the rows billable and
    free.
  checks:
    - command: PYTHONPATH=src python3 -m unittest existing tasks.Unbilled
      files: *hidden
  solution:
    files: {solution.patch: solutions/unbilled.patch}
    command: *apply
