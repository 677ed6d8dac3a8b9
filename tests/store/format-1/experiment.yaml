name: kept
agent: {model: claude-sonnet-5, tools: []}
variants:
  plain: {}
  brief: {user_claude_md: {text: Be brief.}}
prompts:
  - {id: one, input: [What does main.py do?, Are you sure?], workspace: repo, checks: [{file_exists: main.py}]}
  - {id: two, input: Is 2100 a leap year?, checks: [{contains: leap}]}
primary: words_per_turn
