#!/bin/sh
# Builds the profiler in the current directory, and turns the result of one check into an answer for `git bisect run`.
# Usage: bisect.sh CHECK [FLAGS OF validate]
#
# Keep this script outside the profiler's repository, and add your own options to the first cmake command.
# Exit code 125 makes git skip a commit. A warning counts as good, unless you pass --strict.
check=$1; shift
work=$(mktemp -d) || exit 128
trap 'rm -rf "$work"' EXIT

cmake -B build -DCMAKE_INSTALL_PREFIX="$work/install" && cmake --build build --parallel --target install || exit 125

validate --check "$check" --launcher "$work/install/bin/rocprof-sys-run" --out "$work/run" --json "$work/result.json" "$@"
case $? in
  0) exit 0 ;;     # good
  1) ;;            # bad, unless an earlier failure such as a crash hides the answer
  77) exit 125 ;;  # the check did not apply to this build
  *) exit 128 ;;   # the call is wrong or the harness cannot work, so stop the search
esac
first=$(python3 -c 'import json, sys
print(next(check["id"] for check in json.load(sys.stdin)["checks"] if check["status"] == "fail"))' < "$work/result.json")
[ "$first" = "$check" ] && exit 1 || exit 125
