"""What answers over HTTP: access, the gateway, the control API and the ASGI application."""
