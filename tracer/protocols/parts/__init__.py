"""The codecs are built from the pieces in this package."""
