#!/bin/sh
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L22="$LLVM_ROOT/llvm22/bin"
# Prints what llvm-cov reports; observed.txt holds the output seen.
$L22/llvm-cov report --empty-profile app.o -object libx.a
rm -f tmp.*
