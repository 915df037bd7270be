"""Replaying WebSockets."""
