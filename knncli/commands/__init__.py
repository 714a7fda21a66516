"""One module per command: each joins files to the core and returns a result."""
