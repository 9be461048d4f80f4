#!/usr/bin/env bash
set -u
here=$(cd "$(dirname "$0")" && pwd)

if [[ ${1-} == -h || ${1-} == --help ]]; then
    cat <<'HELP'
Usage: run_all_tests.sh [BUILD_FOLDER] [workload options]

Runs every counter workload, with no profiler, and shows the output of those that fail.
BUILD_FOLDER holds NAME/NAME. By default it is ./build, or else build beside this script.

Example: cmake -S apps/counters -B build && cmake --build build && apps/counters/run_all_tests.sh build --device 1
Exit: 0 all passed, 1 a workload failed or is not built
HELP
    exit 0
fi

build=build
[[ -d $build ]] || build=$here/build
if [[ $# -gt 0 && $1 != -* ]]; then
    build=$1
    shift
fi

passed=0 failed=0
for project in "$here"/*/CMakeLists.txt; do
    name=$(basename "$(dirname "$project")")
    program=$build/$name/$name
    if [[ ! -x $program ]]; then
        echo "FAILED  $name: $program is not built"
        ((++failed))
    elif output=$("$program" "$@" 2>&1); then
        echo "passed  $name"
        ((++passed))
    else
        echo "FAILED  $name: exit $?"
        echo "    ${output//$'\n'/$'\n'    }"
        ((++failed))
    fi
done
echo "$passed passed, $failed failed"
[[ $failed -eq 0 && $passed -gt 0 ]]
