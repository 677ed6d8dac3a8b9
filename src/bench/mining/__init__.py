"""Prompts and setpoints from Claude Code's history. Nothing here calls a model or writes a file."""
