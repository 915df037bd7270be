"""These pages let a user rate, step through a replay, try a step again or keep a run as a test."""
