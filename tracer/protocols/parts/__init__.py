"""The pieces from which the codecs are built."""
