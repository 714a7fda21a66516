"""The model's .npz file. docs/model-format.md describes its members."""
