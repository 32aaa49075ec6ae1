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

# The largest first, so that no core is left idle at the end. Compiler warnings are the build's to find.
tidy() {
  files '*.cpp' | xargs ls -S | xargs -P "$jobs" -n 1 \
    clang-tidy-19 -p build --quiet --extra-arg=-w --extra-arg=-fno-caret-diagnostics
}

# Debian 12 has no ruff.
find_ruff() {
  PATH=$PATH:$root/build/tools/bin
  command -v ruff >/dev/null && return
  if ! command -v micromamba >/dev/null; then
    say "Install ruff, or micromamba so that this script can."
    return 1
  fi
  micromamba create --yes --quiet --prefix "$root/build/tools" --channel conda-forge ruff </dev/null
}

install_lists "$packages/build.txt" "$packages/lint.txt"
mapfile -t cpp_files < <(files '*.cpp' '*.hpp' '*.c')
mapfile -t shell_files < <(files '*.sh' '*.bash' .ci/run)
mapfile -t python_files < <(files '*.py')

if [[ ${1:-} == --fix ]]; then
  exec clang-format-19 -i "${cpp_files[@]}"
fi

configure "$root/build"
check clang-format clang-format-19 --dry-run --Werror "${cpp_files[@]}"
check shellcheck shellcheck --external-sources "${shell_files[@]}"
if ((${#python_files[@]})); then
  install_packages mypy
  find_ruff
  check ruff ruff check "${python_files[@]}"
  check "ruff format" ruff format --check "${python_files[@]}"
  check mypy mypy --strict "${python_files[@]}"
fi
check clang-tidy tidy

if ((${#failed[@]})); then
  say "Failed: ${failed[*]}"
  exit 1
fi
say "All checks passed."
