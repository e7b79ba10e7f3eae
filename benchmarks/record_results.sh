#!/usr/bin/env bash
# The runs behind docs/figures.md, on an idle GPU with Nsight Compute and PyTorch. About 11 minutes.
#   bash benchmarks/record_results.sh results/h100
set -euo pipefail
folder=$(realpath -m "$1")
cd "$(dirname "$0")/.."
PTXBENCH_CACHE_DIR=$(mktemp -d)
trap 'rm -rf "$PTXBENCH_CACHE_DIR"' EXIT
export PTXBENCH_CACHE_DIR PYTHONPATH=$PWD

record() {
  local TIMEFORMAT="$1: %R s"
  time python3 -m ptxbench "${@:2}" --output "$folder/$1.json"
}

record collect collect # from a cold cache; the others find their kernels compiled
for run in 1 2 3; do record "bench-$run" bench; done
for run in 1 2; do record "peak-$run" peak; done
record fed peak --fed
record examples bench --instr barrier.sync --ptx=examples/bench/{exp-by-fma,exp-by-mufu,warp-sum,wgmma-beside-ex2}.ptx
record numerics numerics
record zeros peak --kind f16 --data zeros
record sweep sweep
record probe-run probe --run
python3 benchmarks/against_cublas.py "$folder/cublas.json"
record sustained peak --sustain 60
record counters peak --kind f16 --dense --ncu
missed=0
python3 benchmarks/gemm.py "$folder/gemm.json" || missed=1
python3 benchmarks/bench_targets.py "$folder"/fed.json "$folder"/bench-*.json
exit $missed
