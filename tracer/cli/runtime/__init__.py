"""What runs while `record`, `replay` and `serve` do: the proxy, the command and the prompt."""
