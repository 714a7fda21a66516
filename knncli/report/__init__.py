"""Results as text, JSON and pictures. Nothing else prints."""
