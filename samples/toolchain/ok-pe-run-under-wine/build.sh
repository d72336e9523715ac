#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds the toolchains named in samples/README.md}"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
CC="$LLVM_ROOT/llvm22/bin/clang -target x86_64-w64-mingw32"
$CC $COV -c app.c
$CC -c msvc.s
# The runtime asks for two of MSVC's libraries, and needs nothing from them.
"$LLVM_ROOT/llvm22/bin/llvm-ar" rc liblibcmt.a
cp liblibcmt.a liboldnames.a
$CC -fuse-ld=lld -s -L. -L/usr/lib/gcc/x86_64-w64-mingw32/12-win32 \
  app.o msvc.o "$LLVM_ROOT/wine/profile.lib" -lucrt -o app.exe
rm ./*.o ./*.a
LLVM_PROFILE_FILE=app.profraw "$LLVM_ROOT/wine/run" app.exe
