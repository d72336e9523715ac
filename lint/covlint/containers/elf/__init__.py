"""Reader for ELF files."""
