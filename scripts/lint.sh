#!/usr/bin/env bash
# Checks the format of all code and lints it, tests included. With --fix, it only rewrites the format.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$root"

files() { git ls-files --cached --others --exclude-standard -- "$@"; }

failed=()
check() {
  local name=$1
  shift
  say "== $name"
  "$@" </dev/null || failed+=("$name")
}

# clang-tidy spends most of its time in the libraries' headers, so it is given the batches of a unity
# build, and reads them once for each. Compiler warnings are the build's to find.
tidy() {
  sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build-lint/compile_commands.json | grep -vE '_headers[._]' |
    xargs -d '\n' -P "$jobs" -n 1 clang-tidy-19 -p build-lint --quiet \
      --extra-arg=-w --extra-arg=-fno-caret-diagnostics
}

# Debian keeps its modules here, where a Node.js from elsewhere would not look.
export NODE_PATH=/usr/share/nodejs

install_lists "$packages/build.txt" "$packages/lint.txt"
mapfile -t cpp_files < <(files '*.cpp' '*.hpp' '*.c')
mapfile -t shell_files < <(files '*.sh' '*.bash' .ci/run)

if [[ ${1:-} == --fix ]]; then
  exec clang-format-19 -i "${cpp_files[@]}"
fi

# Only for its list of commands and its precompiled headers: clang-tidy cannot read those of GCC.
CXX=clang++-19 configure "$root/build-lint" -DCMAKE_CXX_FLAGS=-w
build "$root/build-lint" common_headers cold_headers test_headers
check clang-format clang-format-19 --dry-run --Werror "${cpp_files[@]}"
check shellcheck shellcheck --external-sources "${shell_files[@]}"
for folder in live/web/page sinks/export/svg; do
  check "eslint $folder" eslint --format unix "$folder"
  check "tsc $folder" tsc --project "$folder"
done
check clang-tidy tidy

if ((${#failed[@]})); then
  say "Failed: ${failed[*]}"
  exit 1
fi
say "All checks passed."
