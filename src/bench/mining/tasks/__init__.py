"""Tasks with hidden tests, from a repository's git history."""
