"""The mathematics, written once in NumPy. Nothing here knows about spreadsheets."""
