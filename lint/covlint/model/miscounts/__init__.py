"""Known compiler miscounts and their corrections, with one module for each kind."""
