"""This package speaks the wire protocols, and is the only place that knows a provider's JSON."""
