"""The command line. A command imports its work only when it runs, to keep --help quick."""
