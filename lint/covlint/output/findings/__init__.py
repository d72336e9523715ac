"""The output formats of `covlint check`."""
