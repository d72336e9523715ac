#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L22="$LLVM_ROOT/llvm22/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
$L22/clang $COV -mllvm -enable-name-compression=false -c app.c
$L22/clang $COV -c lib.c
$L22/clang -c rt.c
ld.gold -e start app.o lib.o rt.o -o app
strip app
rm -f app.o lib.o rt.o
