"""The command line. A command imports its workflow only when it runs, to keep --help quick."""
