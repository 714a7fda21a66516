"""Pictures, drawn with matplotlib and no display."""
