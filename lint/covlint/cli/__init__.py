"""The command line: arguments to `Settings`, and results to exit statuses."""
