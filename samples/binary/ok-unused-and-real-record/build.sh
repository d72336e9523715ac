#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L22="$LLVM_ROOT/llvm22/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
$L22/clang $COV -c one.cpp two.cpp
$L22/clang -c rt.c
$L22/ld.lld -e start one.o two.o rt.o -o app
rm -f one.o rt.o two.o
