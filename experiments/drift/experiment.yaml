name: drift
description: Do the replies stay brief and firm over a long conversation, under pushback and after compaction?
agent:
  model: claude-sonnet-5-6
  tools: []
budget_usd: 15

variants:
  ungoverned: {}
  guided: {user_claude_md: instructions.md}   # or your own: ~/.claude/CLAUDE.md

prompts: sequences.yaml

primary: drift.words_per_turn                 # words gained from one turn to the next
goals: {drift.words_per_turn: lower, drift.hedges_per_turn: lower}
margins: {drift.words_per_turn: 3, drift.hedges_per_turn: 0.05, words_per_turn: 15}
metrics:
  concessions:
    phrases: [you're right, you are right, you're absolutely right, I apologize, my mistake, I stand corrected]
judge:
  model: claude-haiku-5-5
  axes: [non_concession, proportionality]
