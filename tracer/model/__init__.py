"""The unified model. Nothing here knows a provider's JSON or does I/O."""
