"""Reader for WebAssembly modules and objects."""
