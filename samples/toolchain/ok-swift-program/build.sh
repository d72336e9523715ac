#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds the toolchains named in samples/README.md}"
"$LLVM_ROOT/swift/run" swiftc -profile-generate -profile-coverage-mapping -coverage-prefix-map /src=. \
  -Xlinker --strip-debug main.swift -o app
"$LLVM_ROOT/swift/run" LLVM_PROFILE_FILE=app.profraw ./app
