"""Converts results to text."""
