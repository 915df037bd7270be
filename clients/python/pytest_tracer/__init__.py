"""Tracer's pytest plugin: a client of `tracer serve`, which holds every rule."""
