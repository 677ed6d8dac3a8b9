"""Harbor, which runs Terminal-Bench and other tasks in containers."""
