"""Running a batch's jobs: the pool that schedules them, the executors that do them, and their workspaces."""
