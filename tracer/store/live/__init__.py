"""The one way to the disk: a capture appends to a log, which a worker folds into SQLite."""
