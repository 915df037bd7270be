"""This package holds the mitmproxy addon, and what a client needs in order to go through it."""
