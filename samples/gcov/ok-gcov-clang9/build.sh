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
# LLVM 9 runtime: libclang_rt.profile-x86_64.a from the conda-forge package compiler-rt_linux-64 9.0.0.
: "${RT9:?libclang_rt.profile-x86_64.a of compiler-rt 9}"
old() { cl 9 "$@" -Wl,-u,__llvm_profile_runtime "$RT9"; }

cl 9 --coverage -c app.c
old app.o -o app
./app; ./app
rm -f ./*.o
[ -s run.log ] || rm -f run.log
