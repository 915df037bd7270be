"""This package holds the routes, and the pages that only read."""
