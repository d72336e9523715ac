#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L22="$LLVM_ROOT/llvm22/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
$L22/clang -target x86_64-pc-windows-msvc $COV -c app.c lib.c
$L22/clang -target x86_64-pc-windows-msvc -c rt.c
$L22/lld-link /brepro /opt:ref /entry:start /subsystem:console /nodefaultlib app.o lib.o rt.o /out:app.exe
rm -f app.o lib.o rt.o
