"""Compiled programs on disk, for `Context(cache=folder)`."""
