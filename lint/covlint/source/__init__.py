"""Analysis of source text, passed as bytes."""
