"""Whether a request means what a recorded one did, and if not, what differs. No I/O."""
