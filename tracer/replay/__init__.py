"""This package plays one recording back to a client."""
