"""These modules write the commands' output to a terminal."""
