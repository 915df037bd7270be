"""This package turns what is to be said back into bytes: edited, converted or rewritten."""
