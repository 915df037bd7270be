"""The database file: its connection, its cipher and its schema."""
