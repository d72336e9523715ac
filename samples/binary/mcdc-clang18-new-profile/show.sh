#!/bin/sh
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
L18="$LLVM_ROOT/llvm18/bin"
L22="$LLVM_ROOT/llvm22/bin"
# Prints what llvm-cov reports; observed.txt holds the output seen.
LLVM_PROFILE_FILE=tmp.profraw ./gate
$L18/llvm-profdata merge tmp.profraw -o tmp.profdata
$L22/llvm-profdata merge tmp.profdata -o tmp.22.profdata
for p in tmp.profdata tmp.22.profdata; do
  $L22/llvm-cov show -show-mcdc -instr-profile $p gate > tmp.txt 2>&1
  echo "$p: exit $? $(grep "for Decision" tmp.txt)"
done
rm -f tmp.*
