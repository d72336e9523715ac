"""The steps that `report` and `run` share, from actual counts to a `CoverageReport`."""
