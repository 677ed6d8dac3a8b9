"""What the app keeps between requests: open batches, edits and background commands."""
