"""Rules that compare the binaries, profiles and sources of a build."""
