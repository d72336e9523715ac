#!/bin/sh
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L21="$LLVM_ROOT/llvm21/bin"
# Prints what llvm-cov reports; observed.txt holds the output seen.
LLVM_PROFILE_FILE=tmp.profraw ./app || echo "program exit status $?"
$L21/llvm-profdata merge tmp.profraw -o tmp.profdata
$L21/llvm-cov show -instr-profile tmp.profdata libother.so -object app
echo "== objects in the other order"
$L21/llvm-cov show -instr-profile tmp.profdata app -object libother.so
rm -f tmp.*
