"""Read cells as numbers, dates or levels."""
