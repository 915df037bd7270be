"""What can be learnt from decoded exchanges. No I/O."""
