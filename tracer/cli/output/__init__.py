"""What the commands write to a terminal."""
