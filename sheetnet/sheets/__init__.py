"""One file for each sheet of a workbook, and what they share."""
