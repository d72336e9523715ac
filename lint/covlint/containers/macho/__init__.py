"""Reader for Mach-O files and universal binaries."""
