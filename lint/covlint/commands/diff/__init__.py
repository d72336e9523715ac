"""`covlint diff`: say why coverage has changed since a merged artifact."""
