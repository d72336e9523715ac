#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L12="$LLVM_ROOT/llvm12/bin"
L22="$LLVM_ROOT/llvm22/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
# clang 12 and older always store absolute paths; PWD below makes them machine-neutral.
OLD="-fprofile-instr-generate -fcoverage-mapping"
env PWD=/proc/self/cwd $L12/clang $OLD -c app.c
$L22/clang $COV -c lib.c
ld -r app.o lib.o -o both.o
rm -f app.o lib.o
