"""`covlint run`: run a test command so that exactly its profiles are reported."""
