"""Locate source files, and compare them with the coverage mappings."""
