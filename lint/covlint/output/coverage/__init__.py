"""The formats of a coverage report."""
