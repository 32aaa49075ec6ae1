# shellcheck shell=bash
# Sourced by the other scripts. Nothing here reads stdin or writes to stdout, which may carry a recording.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034  # For the scripts that source this.
packages=$root/scripts/packages
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

say() { printf '%s\n' "$*" >&2; }

# name_missing COLUMN "QUERY" "INSTALLER" NAME...: says what a system without dpkg lacks, by the names in
# that column of packages/other-names.txt.
name_missing() {
  local column=$1 query=$2 installer=$3 name theirs missing=() unknown=()
  for name in "${@:4}"; do
    theirs=$(awk -v name="$name" -v column="$column" '$1 == name { print $column }' "$packages/other-names.txt")
    if [[ ${theirs:--} == - ]]; then
      unknown+=("$name")
    elif ! $query "$theirs" &>/dev/null; then
      missing+=("$theirs")
    fi
  done
  ((${#missing[@]} == 0)) || say "Packages are missing. As root, run: $installer ${missing[*]}"
  ((${#unknown[@]} == 0)) || say "This system also needs its own equivalents of these Debian packages: ${unknown[*]}"
}

# install_packages NAME...: installs those that are missing. It goes on without any that it cannot
# get, since they may be there under another name, and whatever needs one says so.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    if command -v dnf >/dev/null; then
      name_missing 2 "rpm -q --whatprovides" "dnf install" "$@"
    elif command -v pacman >/dev/null; then
      name_missing 3 "pacman -T" "pacman -S" "$@"
    else
      say "This system has no dpkg. It needs its own equivalents of these Debian packages: $*"
    fi
    return
  fi
  local installed name missing=() available=() as_root=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | grep '^installed ' | tr -s ' ,' '\n')
  for name in "$@"; do
    grep -qxF -- "$name" <<<"$installed" || missing+=("$name")
  done
  ((${#missing[@]})) || return 0

  ((EUID == 0)) || as_root=(sudo)
  if ! "${as_root[@]}" apt-get --version &>/dev/null; then
    say "Packages are missing. As root, run: apt-get install ${missing[*]}"
    return
  fi
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  say "Installing ${missing[*]}"
  "${apt[@]}" update || say "Could not update the package lists; using the old ones."
  for name in "${missing[@]}"; do
    if [[ -n $(apt-cache show "$name" 2>/dev/null) ]]; then
      available+=("$name")
    else
      say "This system has no package $name; going on without it."
    fi
  done
  ((${#available[@]} == 0)) || "${apt[@]}" install -y --no-install-recommends "${available[@]}"
  # The package starts a server whose user has no password. The tests start their own.
  if [[ " ${available[*]} " == *" clickhouse-server "* ]]; then
    "${as_root[@]}" invoke-rc.d clickhouse-server stop
    "${as_root[@]}" update-rc.d clickhouse-server disable
  fi
} </dev/null >&2

# install_lists FILE...: the same for files with a package on each line.
install_lists() {
  local names
  mapfile -t names < <(sed -e 's/#.*//' -e 's/[[:space:]]//g' -e '/^$/d' "$@" | sort -u)
  install_packages "${names[@]}"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  local folder=$1
  shift
  if [[ ! -f $folder/build.ninja && ! -f $folder/Makefile ]]; then
    cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_UNITY_BUILD=ON "$@"
  elif (($#)); then
    cmake -S "$root" -B "$folder" --log-level=WARNING "$@"
  fi
} </dev/null >&2

# build FOLDER [TARGET...]
build() {
  local folder=$1
  shift
  cmake --build "$folder" --parallel "$jobs" --target "${@:-all}"
} </dev/null >&2

# run_tests FOLDER [CTEST_OPTION...]: verbose, so that the log shows what was skipped.
run_tests() {
  local folder=$1
  shift
  ctest --test-dir "$folder" --parallel "$jobs" --verbose --no-tests=error --timeout 1800 "$@" </dev/null |
    grep --line-buffered -vE '^[0-9]+: (Test command|Working Directory|Test timeout|$)'
}

# refuse_skips LOG: fails if a test was skipped for a reason that tests/allowed_skips.txt does not give.
refuse_skips() {
  local reasons
  [[ -s $1 ]] || {
    say "There is no test log at $1."
    return 1
  }
  # Catch2 folds long messages, so each is put back on one line.
  reasons=$(awk -v RS= '{ gsub(/[ \n]+/, " ") } sub(/.*SKIPPED: /, "")' "$1" | sort -u |
    grep -vEf <(grep -vE '^(#|$)' "$root/tests/allowed_skips.txt")) || return 0
  say "Tests were skipped. Add the missing tool to scripts/packages/, or the reason to tests/allowed_skips.txt:"
  say "$reasons"
  return 1
}
