"""Limiting what Claude Code, its tools and its hooks may touch."""
