#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L22="$LLVM_ROOT/llvm22/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
for a in arm64 x86_64; do
  $L22/clang -target $a-apple-macos12 $COV -c app.c lib.c
  $L22/clang -target $a-apple-macos12 -c rt.c
  $L22/ld64.lld -arch $a -platform_version macos 12 12 -e _start -dead_strip app.o lib.o rt.o -o app.$a
done
$L22/llvm-lipo -create app.arm64 app.x86_64 -output app
rm app.arm64 app.x86_64
rm -f app.o lib.o rt.o
