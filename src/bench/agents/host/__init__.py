"""What any agent needs from this machine: a sandbox, a home folder and an environment."""
