"""The pipeline, and one module or subpackage for each command."""
