"""Differences between two requests that mean nothing."""
