"""The record types and the batch folder: the only writer of results."""
