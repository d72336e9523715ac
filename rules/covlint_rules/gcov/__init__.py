"""Rules for gcov notes and data files."""
