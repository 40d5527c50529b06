"""Plans for the C library, and the states that come back from it."""
