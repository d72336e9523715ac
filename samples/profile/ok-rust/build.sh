#!/bin/sh
# Rebuilds this case. Run it from inside the folder.
set -eu
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
unset LLVM_PROFILE_FILE GCOV_PREFIX GCOV_PREFIX_STRIP
rm -rf raw ./*.profraw ./*.profdata ./*.gcda ./*.gcno ./*.o run.log
pd() { n=$1; shift; "$LLVM_ROOT/llvm$n/bin/llvm-profdata" "$@"; }
run() { p=$1; shift; LLVM_PROFILE_FILE=$p "$@" 2>>run.log; } # run PATTERN COMMAND

rustc -Cinstrument-coverage -Cprefer-dynamic -Cstrip=debuginfo --remap-path-prefix="$PWD=." --remap-path-prefix="$(rustc --print sysroot)=/rust" app.rs -o app
run 'raw/app-%m.profraw' env LD_LIBRARY_PATH="$(rustc --print target-libdir)" ./app
pd 22 merge raw/* -o app.profdata
rm -f ./*.o
[ -s run.log ] || rm -f run.log
