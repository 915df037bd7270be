"""What is wrapped around Datasette's application."""
