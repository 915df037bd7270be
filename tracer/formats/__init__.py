"""The files that Tracer reads and writes."""
