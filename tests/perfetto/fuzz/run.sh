#!/usr/bin/env bash
# Fuzzes the trace scanner and the reader of database pages under ASan and UBSan: run.sh [SECONDS [SEED]]
# Needs clang with libFuzzer. An input that fails is saved in .cache/fuzz/.
set -euo pipefail

root=$(cd "$(dirname "$0")/../../.." && pwd)
here=$root/tests/perfetto/fuzz
scanner=$root/harness/profiler/formats/perfetto/scanner
work=$root/.cache/fuzz
clang=${FUZZ_CXX:-$(command -v clang++-19 || command -v clang++)} || {
  echo "error: fuzzing needs clang++ (Debian: clang-19 and libclang-rt-19-dev), or its path in FUZZ_CXX" >&2
  exit 2
}

rm -rf "$work/corpus"
mkdir -p "$work/corpus"
PYTHONPATH=$root/tests:$root/tests/perfetto "${PYTHON:-$root/.venv/bin/python}" "$here/seeds.py" "$work/corpus"

# As one translation unit it compiles several times faster.
for source in "$scanner"/*.cpp "$here/fuzz.cpp"; do
  [[ $source == */module.cpp ]] || echo "#include \"$source\""
done | "$clang" -x c++ - -I"$scanner" -std=c++17 -O1 -gline-tables-only -Wall -Wextra -Wno-deprecated-declarations \
  -DFUZZING -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -o "$work/fuzz"

"$work/fuzz" -max_total_time="${1:-60}" -seed="${2:-1}" -max_len=8192 -timeout=20 -verbosity=0 -print_funcs=0 \
  -print_final_stats=1 -artifact_prefix="$work/" "$work/corpus"
