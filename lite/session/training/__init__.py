"""The part of a session that trains. It is imported only by one that does."""
