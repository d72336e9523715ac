"""Read each kind of input file. These functions run in worker processes."""
