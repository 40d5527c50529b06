"""Saving, loading, swapping and merging a session's adapters."""
