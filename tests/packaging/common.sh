#!/usr/bin/env bash
# Sourced by each test here, which then runs in a scratch folder. $SOURCE and $BUILD name the checkout and its build.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
cd "$scratch"
umask 022

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect TEXT PATTERN: some line of TEXT matches the extended regular expression.
expect() { grep -qE -- "$2" <<<"$1" || fail "no line matches '$2' in:"$'\n'"$1"; }

as_ordinary_user() {
  if [ "$(id -u)" -eq 0 ]; then setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; else "$@"; fi
}

# unpack_tarball FOLDER
unpack_tarball() {
  cpack --config "$BUILD/CPackConfig.cmake" -G TGZ -B packages
  mkdir "$1"
  tar -xf packages/tinyprof-*-linux-x86_64.tar.gz -C "$1" --strip-components=1
}

# profile_with PREFIX: as an ordinary user with a bare environment, profiles sqlite3 as the child of a shell.
profile_with() (
  work=$(mktemp -d -p "$scratch")
  chmod 777 "$work"
  cd "$work"
  user() { as_ordinary_user env -i PATH="$1/bin:/usr/bin:/bin" "${@:2}"; }
  query='SELECT length(randomblob(30000000))'
  expect "$(user "$1" tinyprof-run --preload -o run -- sh -c "sqlite3 :memory: '$query'; true")" '^30000000$'
  user "$1" tinyprof-analyze validate run
  summary=$(user "$1" tinyprof-analyze run --format jsonl | sed -n 1p)
  jq -e '.peak_bytes > 30000000 and .peak_bytes < 62000000' <<<"$summary" || fail "the blob is not the peak: $summary"
  expect "$(user "$1" tinyprof-analyze export run --to folded --cost peak -o -)" 'sqlite3_step;.* 300000[0-9][0-9]$'
  user "$1" tinyprof-analyze export run --to html -o page.html
)
