"""Each subcommand has a module of its own here."""
