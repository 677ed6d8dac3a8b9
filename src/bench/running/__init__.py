"""Making calls: the pool, one run, workspaces, and swapping the user's files."""
