"""The one queue for runs, judge calls and checks."""
