"""Text that a spreadsheet must not run."""

LONGEST_CELL = 32_000  # Excel spills what is over 32,767 characters into the next rows


def as_text(text: str) -> str:
    if len(text) > LONGEST_CELL:
        text = f"{text[:LONGEST_CELL]}\n[{len(text) - LONGEST_CELL:,} more characters]"
    return "'" * text.lstrip().startswith(("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")) + text
