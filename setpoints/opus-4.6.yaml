name: Opus 4.6
note: >
  These are one user's published figures for their own sessions with Claude Opus 4.6. They came from a different
  counter than bench's, so they are reference lines, not targets.
counter: other
metrics:
  words_per_turn: 63.5
  bold_per_turn: 1.13
  hedges_per_turn: {count: 9, turns: 402}
