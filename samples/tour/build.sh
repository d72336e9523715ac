#!/bin/sh
# Two tests share a header, and only the second calls its function. The docs show this build.
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
rm -f ./*.profraw
for test in test_a test_b; do
  # The sources are named from the top of the repository, where the README's commands run.
  "$LLVM_ROOT/llvm19/bin/clang" -fprofile-instr-generate -fcoverage-mapping \
    -fcoverage-compilation-dir=samples/tour -Wl,--build-id -s $test.cpp -o $test
  LLVM_PROFILE_FILE=$test.profraw ./$test
done
