#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L12="$LLVM_ROOT/llvm12/bin"
L22="$LLVM_ROOT/llvm22/bin"
# clang 12 and older always store absolute paths; PWD below makes them machine-neutral.
OLD="-fprofile-instr-generate -fcoverage-mapping"
env PWD=/proc/self/cwd $L12/clang $OLD -O2 -fPIC -fopenmp -c lib.c work.c
$L22/ld.lld -shared lib.o work.o -o libwork.so
rm -f lib.o work.o
