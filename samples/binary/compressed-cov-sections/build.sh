#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L22="$LLVM_ROOT/llvm22/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
$L22/clang $COV -ffunction-sections -c app.c lib.c
$L22/clang -c rt.c
$L22/ld.lld -e start '--compress-sections=__llvm_cov*=zlib' app.o lib.o rt.o -o app
rm -f app.o lib.o rt.o
