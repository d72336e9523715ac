"""`covlint why`: the counts of a file or a line, and the reason for them."""
