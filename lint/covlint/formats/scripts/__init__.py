"""`LLVM_PROFILE_FILE` patterns, and the scripts that set them."""
