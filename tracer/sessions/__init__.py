"""A recording in use."""
