"""The recording file: one reviewable JSON file of exchanges, which tests replay."""
