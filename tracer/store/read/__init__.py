"""Reading runs, lists and totals from the database."""
