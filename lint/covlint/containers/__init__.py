"""Bytes to sections, symbols and build ids."""
