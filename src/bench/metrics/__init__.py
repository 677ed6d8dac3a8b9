"""From a transcript to numbers. Nothing here reads or writes a file."""
