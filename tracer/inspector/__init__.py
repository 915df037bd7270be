"""The inspector is a Datasette plugin that shows what Tracer has recorded."""
