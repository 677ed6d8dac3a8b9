"""Instruction files such as CLAUDE.md: their sections, rules and imports."""
