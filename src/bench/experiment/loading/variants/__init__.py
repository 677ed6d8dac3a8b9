"""From a variant's keys to its frozen files."""
