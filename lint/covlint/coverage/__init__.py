"""Actual and predicted coverage by source position."""
