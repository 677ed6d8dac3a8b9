"""From a transcript to numbers: the built-in metrics, the user's own, and checks on the text."""
