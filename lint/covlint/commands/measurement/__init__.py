"""The steps that `merge`, `report` and `run` share, from a checked build to actual counts."""
