"""These modules read runs, lists and totals from the database."""
