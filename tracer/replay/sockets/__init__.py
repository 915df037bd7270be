"""This package replays WebSockets."""
