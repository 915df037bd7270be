"""This package recognises drift: the differences between two requests that mean nothing."""
