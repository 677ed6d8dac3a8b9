"""Score tables, from a batch or from a CSV file."""
