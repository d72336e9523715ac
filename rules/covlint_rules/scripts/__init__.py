"""Rules for profile file name patterns and llvm-cov commands in scripts."""
