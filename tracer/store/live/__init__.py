"""Live traffic has one way to the disk: a capture appends to a log that is folded into SQLite."""
