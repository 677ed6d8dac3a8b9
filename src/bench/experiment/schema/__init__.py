"""What users write. docs/experiments.md and docs/judge.md describe each key."""
