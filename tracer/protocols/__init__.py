"""This package speaks the wire protocols: it turns a provider's bytes into the model and back."""
