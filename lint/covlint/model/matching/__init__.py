"""Which binary wrote which profile."""
