"""Serving recorded exchanges as a fake provider."""
