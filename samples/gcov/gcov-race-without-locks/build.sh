#!/bin/sh
# Rebuilds this case. Run it from inside the folder.
set -eu
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
unset LLVM_PROFILE_FILE GCOV_PREFIX GCOV_PREFIX_STRIP
rm -rf raw ./*.profraw ./*.profdata ./*.gcda ./*.gcno ./*.o run.log
cl() { # cl RELEASE ARGS: that clang, with the system linker and libc and no rpath
  n=$1; shift; x=; [ "$n" -lt 16 ] || x=--no-default-config
  PWD=/proc/self/cwd "$LLVM_ROOT/llvm$n/bin/clang" $x --target=x86_64-linux-gnu --gcc-toolchain=/usr --sysroot=/ -B/usr/bin \
    -Wno-unused-command-line-argument -Wl,--build-id -Wl,--strip-debug -Wl,-z,noseparate-code "$@"
}
lc() { n=$1; shift; "$LLVM_ROOT/llvm$n/bin/llvm-cov" "$@"; }

cl 19 --coverage -c app.c
cl 19 --coverage app.o -o app
cl 19 -shared -fPIC nolock.c -o nolock.so
i=0 # a race: repeat until it shows
while [ $i -lt 1500 ]; do
  rm -f app.gcda run.log; LD_PRELOAD=./nolock.so ./app 2>>run.log
  lc 19 gcov -t app.gcda 2>/dev/null | grep -q ' 8: .*void work' || break
  i=$((i + 1))
done
echo "tries: $i" >&2
rm nolock.so
rm -f ./*.o
[ -s run.log ] || rm -f run.log
