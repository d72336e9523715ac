#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L19="$LLVM_ROOT/llvm19/bin"
COV="-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. -fdebug-compilation-dir=."
awk 'BEGIN { for (i = 0; i < 20000; i++) print "x+=V;" }' > rows.inc
$L19/clang $COV -O1 -c table.c
rm rows.inc
