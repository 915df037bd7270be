"""A small agent and a scripted provider, for `tracer demo`."""
