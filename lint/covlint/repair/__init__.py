"""Decides which function records are kept, converted or dropped. Writes no file."""
