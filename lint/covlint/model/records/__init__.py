"""The distinct function records, and the binaries that contain them."""
