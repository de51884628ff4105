"""The file format: cells with formulas and values, styles, charts and the package."""
