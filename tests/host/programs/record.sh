#!/usr/bin/env bash
# On an H100, records what the programs here print with the real runtime. Usage: record.sh FOLDER
set -u
here=$(cd "$(dirname "$0")" && pwd) out=$1 work=$(mktemp -d)
build() { nvcc -std=c++17 -O2 -arch=sm_90a "$here/$1.cu" -o "$work/$1" "${@:2}"; }

(build runtime -lcuda && "$work/runtime" >"$out/runtime.txt") &
(build libraries -lcublas && "$work/libraries" >"$out/libraries.txt") &
python3 "$here/kernels.py" >"$out/kernels.txt" &
build faults
for case in {barrier,assertion,freed,past,unwritten,streams,graph,copy,dependent,hoisted,slices,scratch,repeats}" mended" null assertion; do
  echo "== $case"
  "$work/faults" $case 2>/dev/null
done >"$out/faults.txt"
wait
rm -r "$work"
