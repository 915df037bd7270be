"""Changing what the database holds: imports, deletion, masks and encryption."""
