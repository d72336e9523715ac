"""Profile decoders: raw profiles that programs write, and indexed and text profiles."""
