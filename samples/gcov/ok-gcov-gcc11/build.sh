#!/bin/sh
# Rebuilds this case. Run it from inside the folder, with CC set to gcc 11.4.
set -eu
unset GCOV_PREFIX GCOV_PREFIX_STRIP
rm -f app.gcda
gc() { env PWD=/proc/self/cwd "$CC" "$@"; }

gc --coverage -c app.c
gc --coverage app.o -o app
./app; ./app
rm app app.o
