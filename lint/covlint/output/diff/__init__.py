"""The formats of `covlint diff`."""
