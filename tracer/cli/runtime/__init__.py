"""These modules run the proxy, the command and the prompt for `record`, `replay` and `serve`."""
