"""Rules for object files, their coverage sections and their function records."""
