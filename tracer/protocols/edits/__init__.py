"""From what is to be said back to bytes: edited, converted or rewritten."""
