"""What can be done with recorded traffic: trying a step again, and keeping a run as a test."""
