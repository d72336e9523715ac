#!/bin/sh
# Rebuilds these samples. Run it in a copy of the folder.
set -eu
cd "$(dirname "$0")"
SWIFT=${LLVM_ROOT:?}/swift/run # Swift 6.0.3 for Linux
LLVM14=$LLVM_ROOT/llvm14/bin
flags="-profile-generate -profile-coverage-mapping -coverage-prefix-map /src=. -module-name app"

(cd swift
  $SWIFT swiftc $flags -Xlinker -s main.swift -o app
  $SWIFT LLVM_PROFILE_FILE=app.profraw ./app >printed.txt)
(cd swift-release
  $SWIFT swiftc $flags -Xlinker -s -O -wmo -num-threads 2 half.swift main.swift -o app
  $SWIFT LLVM_PROFILE_FILE=app.profraw ./app)
(cd clang14
  "$LLVM14/clang++" -std=c++17 -fprofile-instr-generate -fcoverage-mapping \
    -fcoverage-compilation-dir=. -s old.cpp -o app
  LLVM_PROFILE_FILE=app.profraw ./app)
