"""Rules for the regions, expressions and counts of coverage mappings."""
