"""Benchmarks of covlint against the LLVM tools. Run `python -m benchmarks`."""
