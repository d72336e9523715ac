#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L14="$LLVM_ROOT/llvm14/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
$L14/clang $COV -c app.c lib.c
rm -f libx.a
ar rcD libx.a app.o lib.o
rm -f app.o lib.o
