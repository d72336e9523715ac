#!/bin/sh
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L22="$LLVM_ROOT/llvm22/bin"
# Prints what llvm-cov reports; observed.txt holds the output seen.
LLVM_PROFILE_FILE=tmp.profraw ./app || echo "program exit status $?"
$L22/llvm-profdata merge tmp.profraw -o tmp.profdata
$L22/llvm-cov show -instr-profile tmp.profdata app
rm -f tmp.*
