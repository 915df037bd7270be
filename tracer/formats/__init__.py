"""This package holds the file formats that Tracer reads and writes."""
