name: style-ablation
description: What do the two sections of this CLAUDE.md do to the replies?
agent:
  model: claude-sonnet-5-6
samples: 1
budget_usd: 15

variants:
  current:    {user_claude_md: instructions.md}   # or your own: ~/.claude/CLAUDE.md
  no-floor:   {extends: current, drop_sections: [Object Floor]}
  no-style:   {extends: current, drop_sections: [Style]}
  ungoverned: {}

prompts: prompts.jsonl

primary: words_per_turn
goals: {words_per_turn: lower, hedges_per_turn: lower}
margins: {words_per_turn: 15, bold_per_turn: 0.5, hedges_per_turn: 0.25}
setpoints: ../../setpoints/opus-4.6.yaml
judge:
  model: claude-haiku-5-5
