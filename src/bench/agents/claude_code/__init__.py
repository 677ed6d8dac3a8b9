"""Claude Code, through claude-agent-sdk. docs/isolation.md lists the behaviour that this relies on."""
