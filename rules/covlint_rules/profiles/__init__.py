"""Rules for raw and indexed profiles."""
