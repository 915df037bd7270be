"""Tracer's pytest plugin is a client of `tracer serve`, which holds every rule."""
