#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds the toolchains named in samples/README.md}"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
"$LLVM_ROOT/llvm22/bin/clang" -target x86_64-apple-macos13 $COV -c app.c
# Apple's linker insists on a libSystem. With an empty one the program links, but cannot run.
cat >libSystem.tbd <<END
--- !tapi-tbd
tbd-version: 4
targets: [x86_64-macos]
install-name: /usr/lib/libSystem.B.dylib
...
END
"$LLVM_ROOT/ld64/bin/ld" -arch x86_64 -platform_version macos 13.0 13.0 -w -S -dead_strip \
  -undefined dynamic_lookup -L. -lSystem app.o "$LLVM_ROOT/ld64/profile.a" -o app
rm app.o libSystem.tbd
