"""General-purpose code: errors, limits, files, worker processes and array operations."""
