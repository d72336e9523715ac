#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L22="$LLVM_ROOT/llvm22/bin"
L23="$LLVM_ROOT/llvm23/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
$L23/clang $COV -fPIC -c lib.c
$L22/clang $COV -s main.c lib.o -o app
rm -f lib.o
