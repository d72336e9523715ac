#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L23="$LLVM_ROOT/llvm23/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
$L23/clang $COV -g -gz=zlib -c lib.c
