#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L9="$LLVM_ROOT/llvm9/bin"
# clang 12 and older always store absolute paths; PWD below makes them machine-neutral.
OLD="-fprofile-instr-generate -fcoverage-mapping"
env PWD=/proc/self/cwd $L9/clang $OLD -c app.c
