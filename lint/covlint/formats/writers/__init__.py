"""Encoders of the coverage formats, for repaired objects, merged artifacts and probe files."""
