"""The built-in experiment files and their data."""
