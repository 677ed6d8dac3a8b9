"""Text that a spreadsheet must not run."""

FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
MAX_CELL_LENGTH = 32_000  # Excel spills what is over 32,767 characters into the next rows


def as_text(text: str) -> str:
    """Make a text safe for a cell: cut it to fit, and quote it if it would be taken for a formula."""
    if len(text) > MAX_CELL_LENGTH:
        text = f"{text[:MAX_CELL_LENGTH]}\n[{len(text) - MAX_CELL_LENGTH:,} more characters]"
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
