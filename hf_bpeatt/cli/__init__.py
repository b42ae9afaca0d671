"""The `bpeatt` command: one thin module for each subcommand."""
