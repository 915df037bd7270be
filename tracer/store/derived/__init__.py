"""These modules fill the tables that follow from the raw exchanges, which a reindex rebuilds."""
