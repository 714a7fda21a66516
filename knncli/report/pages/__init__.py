"""The places that a report can go: a terminal, Markdown, HTML and JUnit."""
