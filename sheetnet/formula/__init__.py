"""Expression trees that print as formulas and as equations, and compute their own values."""
