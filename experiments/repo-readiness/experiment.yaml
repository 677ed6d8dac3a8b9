name: repo-readiness
description: Which properties of a repository help an agent to finish real tasks?
agent:
  model: claude-sonnet-5-6
samples: 2
limits: {max_turns: 40, minutes: 10}
budget_usd: 40

# Each variant makes one fix to project/. The tiers are a guess at how much each matters, which the runs test.
variants:
  baseline: {}
  instructions:
    group: tier-1
    claude_md: fixes/instructions.md
  readme:
    group: tier-1
    files: {README.md: fixes/readme.md}
  layout:  # nothing installs the package, so the agent has to put src on its path
    group: tier-2
    files: {pyproject.toml: fixes/pyproject.toml}
    setup: mkdir src tests && mv hours src && mv test_hours.py tests
  annotations:
    group: tier-2
    patch: fixes/annotations.patch
  lock-file:  # the project has no dependencies to pin, so this one is close to a placebo
    group: tier-3
    files: {pylock.toml: fixes/pylock.toml}

prompts: prompts.yaml

# Ten tasks can show a change in cost or tool calls, but only a large one in pass rate. For a smaller one, add tasks.
primary: passed
margins: {passed: 0.1, tool_calls: 2, cost_usd: 0.03}
judge: {axes: []}
