"""Examples: reading them from tables, splitting them and turning them into numbers."""
