"""Find the first wrong cell in a hand-built workbook."""
