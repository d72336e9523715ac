"""LLVM's algorithms on decoded mappings: expressions, segments, line counts and MC/DC."""
