# shellcheck shell=bash
# Choosing a compiler, configuring a build folder and running its tests. Only the tests write to
# standard output.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=tools/lib/packages.sh
source "$root/tools/lib/packages.sh"

# The compiler that the project's warnings and measurements are checked with.
reference_compiler=clang++-19

build_tools=(meson ninja-build pkg-config)
libraries=(libhwloc-dev liburing-dev libssl-dev libcli11-dev nlohmann-json3-dev zlib1g-dev
  libhttp-parser-dev)
admin_libraries=(libtomlplusplus-dev libcpp-httplib-dev prometheus-cpp-dev libdw-dev llvm-19-dev)
test_libraries=(doctest-dev libseccomp-dev relacy-dev)
test_tools=(cmake gdb git mergerfs libpq-dev libcurl4-openssl-dev)
benchmark_peers=(libtbb-dev libuv1-dev libasio-dev wrk fio openssl pigz time)

need_build_packages() { need_packages "${build_tools[@]}" "${libraries[@]}"; }

need_test_packages() {
  need_packages "${build_tools[@]}" "${libraries[@]}" "${test_libraries[@]}" "${test_tools[@]}" \
    "${admin_libraries[@]}" "${benchmark_peers[@]}"
}

# Call it after choosing CXX: GCC brings its own OpenMP, and each Clang has a package for it.
need_benchmark_packages() {
  local major
  major=$(compile_with "$CXX" -dM -E <<<'' | sed -n 's/^#define __clang_major__ //p')
  need_packages "${build_tools[@]}" "${libraries[@]}" "${benchmark_peers[@]}" python3-matplotlib \
    ${major:+"libomp-$major-dev"}
}

# compile_with COMMAND ARG...: compiles standard input. As in CXX, COMMAND may be several words.
compile_with() {
  local command
  read -ra command <<<"$1"
  "${command[@]}" -std=c++20 -x c++ - "${@:2}"
}

is_supported() {
  compile_with "$1" -fsyntax-only -include "$root/include/bulkhead/detail/base/compiler.hpp" \
    <<<'#include <coroutine>'
}

find_compiler() {
  local candidate
  for candidate in "$reference_compiler" c++ g++ clang++ \
    $(compgen -c | grep -Ex '(clang|g)\+\+-[0-9]+' | sort -urV); do
    if is_supported "$candidate" &>/dev/null; then
      CXX=$candidate
      return 0
    fi
  done
  return 1
}

install_compiler() {
  has_apt || return 1
  is_installable clang-19 || update_package_lists
  local package
  for package in clang-19 g++-14 g++-13; do
    if is_installable "$package"; then
      need_packages "$package"
      return 0
    fi
  done
  return 1
}

# Exports CXX: the user's own, or else a supported compiler, installed if need be.
pick_compiler() {
  if [[ -n ${CXX:-} ]]; then
    is_supported "$CXX" || die "cannot build with CXX=$CXX. Unset CXX to have a compiler chosen."
  elif ! find_compiler && ! { install_compiler && find_compiler; }; then
    die "Bulkhead needs Clang 19+ or GCC 13+, and none was found or could be installed" \
      "(Debian 12 and Ubuntu 24.04 are the first to offer one). Install one and name it in CXX."
  fi
  export CXX
}

can_use_lld() { compile_with "$CXX" -fuse-ld=lld -Wl,--version <<<'' &>/dev/null; }

# With paths relative to the checkout, a clone in another folder hits the same cache entries.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1

# Most of a source's time goes on the same headers, so a build that needs no more than one result
# compiles each target as one unit. Only a build without this shows a missing include.
# shellcheck disable=SC2034 # For those who source this file.
unity=(-Dunity=on -Dunity_size=1000)

# configure DIR OPTION...: sets DIR up for CXX, afresh only if the compiler or an option changed.
configure() {
  local dir=$1 compiler=$CXX linker=${CXX_LD:-}
  shift
  if has ccache && [[ $compiler != *ccache* ]]; then compiler="ccache $compiler"; fi
  if [[ -z $linker ]] && can_use_lld; then linker=lld; fi

  local settings="$root $compiler $linker $*" record=$dir/meson-private/settings.txt
  if [[ -f $dir/build.ninja && -f $record && $(<"$record") == "$settings" ]]; then return 0; fi

  # Meson keeps a folder's first compiler for good, unless it is made to forget.
  rm -rf "$dir/meson-private" "$dir/build.ninja"
  env CXX="$compiler" ${linker:+"CXX_LD=$linker"} meson setup "$dir" "$root" "$@" >&2 || return
  printf '%s\n' "$settings" >"$record"
}

# Writes a tar archive of the checkout as it is now, committed or not, without what git ignores.
copy_checkout() {
  git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -c -C "$root" --ignore-failed-read --null --files-from=-
}

# configure_release DIR: the optimised build, which tools/run and tools/bench share.
configure_release() { configure "$1" --buildtype=release -Dexamples=enabled; }

# run_tests DIR [MESON_TEST_ARG...]: builds and tests, closing with the count of cases. When the
# arguments select tests, Meson builds only those.
run_tests() {
  local dir=$1 status=0
  shift
  rm -f "$dir"/meson-logs/testlog*
  if (($#)) || ninja -k 0 -C "$dir"; then
    meson test -C "$dir" --print-errorlogs "$@" || status=$?
  else
    status=$?
  fi
  python3 "$root/tools/lib/tally.py" "$dir" "$status"
}
