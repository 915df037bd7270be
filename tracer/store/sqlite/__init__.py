"""These modules look after the database file: its connection, its cipher and its schema."""
