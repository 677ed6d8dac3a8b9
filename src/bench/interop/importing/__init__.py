"""Other tools' files as an experiment."""
