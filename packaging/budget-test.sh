#!/bin/sh
# usage: budget-test.sh BIN RECORDING [FLAG VALUE]... -- COMMAND...
# The test that tinyprof_add_budget_test adds: records the command, then checks the recording with the flags.
set -eu
bin=$1 recording=$2
shift 2

record() {
  while [ "$1" != -- ]; do shift 2; done
  "$bin/tinyprof-run" --preload --quiet --force -o "$recording" "$@"
}
record "$@"

# Goes once round the arguments, keeping those before the command.
keep=true
for argument; do
  shift
  [ "$argument" != -- ] || keep=false
  if $keep; then set -- "$@" "$argument"; fi
done
exec "$bin/tinyprof-analyze" check "$recording" "$@"
