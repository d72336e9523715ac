#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
rustc +nightly --edition 2021 -Cinstrument-coverage -Ccodegen-units=1 --remap-path-prefix "$PWD=." -Zcoverage-options=branch --crate-type lib --emit obj demo.rs
