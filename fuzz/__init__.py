"""Trying at random to break Tracer: its parsers with odd bytes, and its recorder with kills."""
