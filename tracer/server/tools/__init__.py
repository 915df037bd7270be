"""This package stands between a program and its tools: MCP servers and wrapped functions."""
