#!/bin/sh
# Rebuilds this case. Run it from inside the folder.
set -eu
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
unset LLVM_PROFILE_FILE GCOV_PREFIX GCOV_PREFIX_STRIP
rm -rf raw ./*.profraw ./*.profdata ./*.gcda ./*.gcno ./*.o run.log
gc() { env PWD=/proc/self/cwd gcc --coverage -Wl,--strip-debug "$@"; }

gc -c app.c
gc app.o -o app
./app; ./app
rm -f ./*.o
[ -s run.log ] || rm -f run.log
