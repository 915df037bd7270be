"""A recording is one reviewable JSON file of exchanges, which tests replay."""
