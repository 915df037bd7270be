"""Tracer beside its peers. Each figure is a ratio, from two measurements made in the same run."""
