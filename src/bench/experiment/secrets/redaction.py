"""Taking secrets out of typed text. No rule finds them all, so the user is asked to read the result."""

from bench.experiment.secrets.patterns import around, keys_in_prose

MARK = "[REDACTED]"


def redact(text: str) -> tuple[str, int]:
    """Return the text without its secrets, and how many there were."""
    spans = keys_in_prose(text)
    return MARK.join(around(text, spans)), len(spans)
