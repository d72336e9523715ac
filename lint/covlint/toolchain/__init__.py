"""Facts about other tools: LLVM releases, languages, build systems and name mangling."""
