"""One recording being played."""
