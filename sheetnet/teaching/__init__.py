"""Tools for a class: exercises, and checking hand-built workbooks."""
