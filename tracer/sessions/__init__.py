"""This package holds sessions, each of which is a recording in use."""
