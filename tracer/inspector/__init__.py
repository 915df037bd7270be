"""The inspector: a Datasette plugin."""
