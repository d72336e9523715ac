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
cov() { n=$1; shift; cl "$n" -fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=. "$@"; }
pd() { n=$1; shift; "$LLVM_ROOT/llvm$n/bin/llvm-profdata" "$@"; }

cov 19 '-fprofile-instr-generate=raw/built-in-%m.profraw' app.c -o app
./app
pd 19 merge raw/* -o app.profdata
rm -f ./*.o
[ -s run.log ] || rm -f run.log
