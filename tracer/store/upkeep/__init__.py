"""These modules change what the database holds: they import, delete, mask and encrypt."""
