"""Between an application and its tools: MCP on each transport, and wrapped functions."""
