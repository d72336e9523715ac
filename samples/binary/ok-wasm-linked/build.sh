#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L22="$LLVM_ROOT/llvm22/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
$L22/clang -target wasm32 $COV -c app.c lib.c
$L22/clang -target wasm32 -c rt.c
$L22/wasm-ld --entry start app.o lib.o rt.o -o app.wasm
rm -f app.o lib.o rt.o
