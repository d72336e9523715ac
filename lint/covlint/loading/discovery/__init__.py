"""Expand paths into input files, and classify them."""
