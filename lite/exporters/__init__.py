"""Graphs in, other formats out. Each exporter is imported only when it is needed."""
