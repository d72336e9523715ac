#!/bin/sh
set -eu
cd "$(dirname "$0")"
: "${LLVM_ROOT:?a folder that holds llvmNN/bin for each release}"
rustc --edition 2021 -Cinstrument-coverage -Ccodegen-units=1 --remap-path-prefix "$PWD=." --crate-type rlib demo.rs
