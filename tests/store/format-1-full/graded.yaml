agent: {model: claude-sonnet-5, tools: [Write]}
variants:
  plain: {}
  patched: {group: tier-1, claude_md: {text: Be brief.}, patch: {text: "--- a/main.py\n+++ b/main.py\n@@ -1 +1 @@\n-print(\"old\")\n+print(\"new\")\n"}}
prompts:
  - {id: one, input: Explain main.py., workspace: repo, checks: {command: grep new main.py}, expected_behavior: Is short.}
  - {id: two, input: Why?, workspace: repo, expected: Because.}
primary: judge.win
judge: {axes: [prose_quality], pairwise: true, compliance: true}
