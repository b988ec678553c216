"""One file for each subcommand. Its `main` takes its class of `expctl.cli.arguments`."""
