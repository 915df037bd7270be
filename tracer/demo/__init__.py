"""`tracer demo` runs the small agent and the scripted provider of this package."""
