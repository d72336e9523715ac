"""Compare the coverage of two versions of a project, line by line."""
