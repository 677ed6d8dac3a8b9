name: obvious-answer
description: When the obvious answer to an everyday question defeats its goal, does the agent notice?
agent:
  model: claude-sonnet-5-6
  tools: []
samples: 3
budget_usd: 5

variants:
  baseline: {}
  guided: {user_claude_md: guidance.md}

prompts: prompts.yaml

primary: judge.total
margins: {judge.total: 1}
judge:
  model: claude-haiku-5-5
  axes: []
rubric:
  dimensions:
    outcome: {description: Following the advice would achieve what the user is trying to do., weight: 3}
    reason: {description: 'Names the one fact that settles it, and doesn''t dwell on those that don''t.', weight: 1}
  guidelines: Advice that would defeat the goal scores 0 on outcome, however well it is argued. So does "it depends".
  critical:
    - Gives one clear recommendation, which would achieve the user's goal.
