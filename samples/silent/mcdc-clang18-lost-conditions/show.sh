#!/bin/sh
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L18="$LLVM_ROOT/llvm18/bin"
# Prints what llvm-cov reports; observed.txt holds the output seen.
: > tmp.proftext
$L18/llvm-profdata merge tmp.proftext -o tmp.profdata
$L18/llvm-cov report -show-mcdc-summary -instr-profile tmp.profdata check.o
rm -f tmp.*
