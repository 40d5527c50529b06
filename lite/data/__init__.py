"""Reads data as users save it: arrays, images and label lists. A file's kind is told by its content."""
