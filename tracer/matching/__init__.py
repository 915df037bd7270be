"""This package says whether a request means what a recorded one did, or why not. It does no I/O."""
