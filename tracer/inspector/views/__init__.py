"""The routes, and the pages that only read."""
