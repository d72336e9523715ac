"""`covlint merge`: write one object and one profile, from which llvm-cov reports actual counts."""
