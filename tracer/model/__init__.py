"""This package holds the unified model. Nothing here knows a provider's JSON or does I/O."""
