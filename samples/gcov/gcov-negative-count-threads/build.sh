#!/bin/sh
# Rebuilds this case. Run it from inside the folder.
set -eu
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
unset LLVM_PROFILE_FILE GCOV_PREFIX GCOV_PREFIX_STRIP
rm -rf raw ./*.profraw ./*.profdata ./*.gcda ./*.gcno ./*.o run.log
gc() { env PWD=/proc/self/cwd gcc --coverage -Wl,--strip-debug "$@"; }

gc -fprofile-update=single -c app.c
gc -pthread app.o -o app
i=0 # a race: repeat until it shows
while [ $i -lt 100 ]; do
  rm -f app.gcda; ./app
  gcov -t -j app.gcda | grep -q '"count": -' && break
  i=$((i + 1))
done
rm -f ./*.o
[ -s run.log ] || rm -f run.log
