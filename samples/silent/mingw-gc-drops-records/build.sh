#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L22="$LLVM_ROOT/llvm22/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
$L22/clang -target x86_64-w64-windows-gnu $COV -c app.c lib.c
$L22/clang -target x86_64-w64-windows-gnu -c rt.c
$L22/ld.lld -m i386pep --no-insert-timestamp -e start --gc-sections app.o lib.o rt.o -o app.exe
rm -f app.o lib.o rt.o
