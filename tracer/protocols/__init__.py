"""Wire protocols: the only place that knows a provider's JSON."""
