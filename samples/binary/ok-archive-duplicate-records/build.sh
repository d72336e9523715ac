#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L22="$LLVM_ROOT/llvm22/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
rm -f libx.a
for s in one two; do
  $L22/clang $COV -c $s.cpp -o part.o
  $L22/llvm-ar qc libx.a part.o
done
rm -f part.o
