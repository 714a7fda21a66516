"""What the neighbours say about rows and columns: audit checks and explanations."""
