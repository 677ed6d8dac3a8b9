"""The errors that users see. Each is one line that ends with the fix, and carries its exit status."""


class BenchError(Exception):
    exit_status = 2


class InputError(BenchError):
    """Bad input or usage."""


class Damaged(InputError):
    """A file of a batch is absent, or isn't what was stored."""


class NoBatch(InputError):
    """Nothing has been run yet."""


class Stopped(BenchError):
    """The batch stopped with work left. Everything finished so far is stored."""

    exit_status = 3

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause} {advice}".strip())
        self.cause = cause


class Interrupted(Stopped):
    exit_status = 130
