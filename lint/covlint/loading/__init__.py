"""Read all inputs and sources, and return a `Build`. Identical bytes are decoded once."""
