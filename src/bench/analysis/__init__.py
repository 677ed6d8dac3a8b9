"""From a batch or a CSV file to a score table, and from that to a summary."""
