"""This package answers over HTTP. It holds access checks, the gateway, control API and ASGI app."""
