"""Keeping keys and passwords out of batches and reports."""
