class HoursError(Exception):
    """A mistake of the user's. The command line prints it and exits with 1."""
