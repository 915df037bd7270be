"""This package works out what can be learnt from decoded exchanges. It does no I/O."""
