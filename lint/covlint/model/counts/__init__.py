"""Predicted and actual counts, and their difference."""
