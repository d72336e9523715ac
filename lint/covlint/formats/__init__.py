"""Decoders and encoders of coverage formats. A decoder returns defects as data, unrated."""
