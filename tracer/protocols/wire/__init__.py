"""This package cuts a response into frames, in each form that a stream takes."""
