#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L21="$LLVM_ROOT/llvm21/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
$L21/clang --no-default-config $COV -s -fPIC -shared other.cpp -o libother.so
$L21/clang --no-default-config $COV -s main.cpp -o app
