"""What to train: validated settings, from a file, a template or code."""
