# shellcheck shell=bash
# The toolchains that the system does not provide. Each is made once, under the user's cache
# folder; delete its folder to have it made again from the current packages.

toolchains=${XDG_CACHE_HOME:-$HOME/.cache}/bulkhead

# cached DIR MAKER PACKAGE...: runs MAKER DIR PACKAGE..., unless DIR already holds the result.
cached() {
  local dir=$1 maker=$2
  shift 2
  mkdir -p "$toolchains"
  (
    flock 9
    if [[ -f $dir/packages.txt && $(<"$dir/packages.txt") == "$*" ]]; then exit 0; fi
    rm -rf "$dir" 2>/dev/null || as_root rm -rf --one-file-system "$dir"
    "$maker" "$dir" "$@"
    echo "$*" >"$dir/packages.txt"
  ) 9>"$dir.lock"
}

make_conda_environment() {
  micromamba create --yes --quiet --prefix "$1" --channel conda-forge "${@:2}"
}

# Unpacks Debian's arm64 packages with an apt state of their own, so that the system gains no
# foreign architecture.
make_arm64_sysroot() {
  local dir=$1 state=$1/apt file
  shift
  mkdir -p "$state"/{lists,archives}/partial "$dir/usr/lib"
  touch "$state/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state")
  "${apt[@]}" update || say "Some package lists could not be fetched."
  "${apt[@]}" install --yes --download-only --no-install-recommends "$@"

  ln -s usr/lib "$dir/lib"
  for file in "$state"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$file" | tar -x --keep-directory-symlink -C "$dir"
  done
  rm -rf "$state"
  # Absolute links would lead out of the sysroot.
  find "$dir/usr/lib" -lname '/*' -print0 | while IFS= read -rd '' file; do
    ln -sfnr "$dir$(readlink "$file")" "$file"
  done
}

# write_cross_file SYSROOT COMPILER: describes AArch64 under qemu-user in SYSROOT/cross.ini.
write_cross_file() {
  local text cpu
  # On two x86 CPUs, QEMU lets a sequentially consistent load pass an earlier such store, which
  # AArch64 forbids and the deque relies on. So it gets one.
  cpu=$(grep -oP '^Cpus_allowed_list:\s*\K\d+' /proc/self/status)
  text=$(
    cat <<END
[binaries]
cpp = ['ccache', '$2', '--target=aarch64-linux-gnu', '--sysroot=$1']
cpp_ld = 'lld'
ar = 'llvm-ar-19'
strip = 'llvm-strip-19'
pkgconfig = 'pkg-config'
exe_wrapper = ['taskset', '-c', '$cpu', 'qemu-aarch64', '-L', '$1']

[properties]
sys_root = '$1'
pkg_config_libdir = ['$1/usr/lib/aarch64-linux-gnu/pkgconfig', '$1/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
  )
  # Rewriting the same text would make Meson configure again.
  cmp -s - "$1/cross.ini" <<<"$text" || echo "$text" >"$1/cross.ini"
}
