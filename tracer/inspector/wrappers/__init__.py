"""These modules wrap Datasette's application."""
