"""This package stores exchanges in SQLite and reads them back."""
