"""HTML pages: single offline files."""
