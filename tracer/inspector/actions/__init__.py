"""What can be done from a page: rating, stepping, trying a step again, keeping a run as a test."""
