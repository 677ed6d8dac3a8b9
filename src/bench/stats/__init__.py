"""Arrays in, numbers out. docs/statistics.md gives the methods."""
