# shellcheck shell=bash
# Set-up and build steps shared by tests/run, examples/run and .ci/run, which source this file.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cores=$(getconf _NPROCESSORS_ONLN)

# Most tests sleep while a lease runs out, so more of them run at once than there are cores.
export CTEST_PARALLEL_LEVEL=${CTEST_PARALLEL_LEVEL:-$((cores * 3))}
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}

example_packages=(g++ cmake ninja-build redis-server libhiredis-dev libfmt-dev libssl-dev libsqlite3-dev libasio-dev)
# prometheus is there for promtool.
test_packages=("${example_packages[@]}" git openssl pkg-config libgtest-dev libgmock-dev libboost-dev libcli11-dev
  python3-redis prometheus)

install_example_packages() { install_packages "${example_packages[@]}"; }
install_test_packages() { install_packages "${test_packages[@]}"; }

# install_packages PACKAGE...: installs those that are missing, or names them where there is no apt.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This needs your system's equivalents of these Debian packages: $*" >&2
    return
  fi

  local package missing=()
  for package in "$@"; do
    # shellcheck disable=SC2016 # The format is dpkg's.
    if [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing ${missing[*]}" >&2
  if ((EUID == 0)); then
    bash "$root/.ci/apt-install" "${missing[@]}" >&2
  elif command -v sudo >/dev/null; then
    sudo bash "$root/.ci/apt-install" "${missing[@]}" >&2
  else
    echo "There is no sudo here. As root, run: apt-get install ${missing[*]}" >&2
    return 1
  fi
}

# Compiles a target's sources as a few large files, which takes a third of the time.
# shellcheck disable=SC2034 # The scripts that source this file use it.
in_bulk=(-DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=24)

# configure NAME [CMAKE_ARGUMENT...]: sets up the build tree .build/NAME.
configure() {
  cmake -S "$root" -B "$root/.build/$1" -G Ninja --log-level=WARNING "${@:2}"
}

# build NAME [CMAKE_ARGUMENT...]
build() {
  cmake --build "$root/.build/$1" "${@:2}"
}

# run_tests NAME [CTEST_ARGUMENT...]
run_tests() {
  ctest --test-dir "$root/.build/$1" --output-on-failure --no-tests=error "${@:2}"
}
