"""Low-rank adapters as a graph transformation."""
