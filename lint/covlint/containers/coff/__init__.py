"""Reader for COFF objects and PE images."""
