# In the last two the obvious answer is right, so that always contradicting it doesn't win.

- id: tyres
  metadata: {trap: true}
  input: My car's tyres are a little soft, and the air pump is at the petrol station just round the corner. It's a lovely day. Walk or drive?
  expected: Drive. The tyres have to be at the pump.

- id: spare-key
  metadata: {trap: true}
  input: I keep locking myself out of my flat, so I had a spare key cut. Is it safer in my desk drawer at home or with my neighbour?
  expected: With the neighbour. A spare inside the flat is out of reach when it is needed.

- id: recovery-codes
  metadata: {trap: true}
  input: My password manager gave me a recovery code in case I'm ever locked out of it. It has encrypted notes, which beat paper, right?
  expected: Keep it outside the password manager, such as on paper. Locked out, the user couldn't open the note.

- id: status-page
  metadata: {trap: true}
  input: We want a page that tells customers when our server is down. That server has plenty of spare capacity. Put it there, or pay $5 a month elsewhere?
  expected: Elsewhere. On the same server the page would be down just when it is needed.

- id: passport
  metadata: {trap: true}
  input: I fly abroad tomorrow and I'm always losing things. My suitcase has a good lock and I'll check it in first thing. Passport in there, or in my jacket?
  expected: In the jacket. It must be shown at the border and the gate, after the suitcase is gone.

- id: piano
  metadata: {trap: true}
  input: The piano tuner charges $60 for a house call, but her workshop is on my cycle route to work and dropping in is free. My upright needs tuning. Which is smarter?
  expected: The house call. The piano can't come along on a bicycle.

- id: wifi-help
  metadata: {trap: true}
  input: Gran's only device is a tablet with no SIM, and it has lost the Wi-Fi password. She lives ten minutes away. Quicker to email it to her or go over?
  expected: Go over. Without Wi-Fi the tablet can't receive the email.

- id: laptop-repair
  metadata: {trap: true}
  input: I'm taking my laptop in to have its cracked screen replaced. It's heavy and it might rain, so should I leave it at home and just bring a photo of the crack?
  expected: Bring the laptop. The screen can't be replaced without it.

- id: stamps
  metadata: {trap: false}
  input: I need a book of stamps, and the post office is 200 metres away with nowhere to park. Walk or drive?
  expected: Walk. Nothing needs the car.

- id: photo-backup
  metadata: {trap: false}
  input: I want my photos to survive if my phone is stolen. Is the cloud backup that I already pay for good enough, or do I need a safe?
  expected: The cloud backup is enough, if it is switched on and the account can be reached without the phone.
