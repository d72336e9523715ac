"""Find first-party code that was compiled without the coverage flags."""
