# shellcheck shell=bash
# A Debian with nothing installed, to find the install steps that a developer's machine hides.

# make_debian DIR RELEASE: from the mirror that this machine's apt uses for that release.
make_debian() {
  local mirror
  update_package_lists || say "Some package lists could not be updated."
  # shellcheck disable=SC2016 # apt expands it.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $2" | sed -n 1p)
  [[ -n $mirror ]] || die "apt knows no mirror of Debian $2"
  mkdir "$1"
  as_root debootstrap --variant=minbase "$2" "$1/system" "$mirror" >&2
}

# in_fresh_debian SCRIPT: runs it as root in a copy of the checkout, in a new copy of the system.
in_fresh_debian() (
  # shellcheck disable=SC2154 # From toolchains.sh.
  local base=$toolchains/debian copy
  need_packages debootstrap
  # shellcheck source=/dev/null
  cached "$base" make_debian "$(source /etc/os-release && echo "$VERSION_CODENAME")"

  copy=$(mktemp -d "$base-run.XXXXXX")
  trap 'as_root rm -rf --one-file-system "$copy"' EXIT
  as_root cp -a "$base/system/." "$copy"
  as_root cp /etc/hosts /etc/resolv.conf "$copy/etc"
  as_root mkdir "$copy/bulkhead"
  copy_checkout | as_root tar -x -C "$copy/bulkhead"

  # The mounts exist only in this namespace, so nothing of the host's is there when the copy goes.
  # shellcheck disable=SC2016 # The inner shell expands them.
  as_root unshare --mount --propagation private sh -ec '
    for folder in dev proc sys; do mount --rbind "/$folder" "$0/$folder"; done
    exec chroot "$0" env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin \
      bash -ec "cd /bulkhead; $1"' "$copy" "$1"
)

# The README's first block of shell, without its comments and optional arguments.
readme_commands() {
  awk '/^```sh$/ { inside = 1; next } inside && /^```$/ { exit } inside' README.md |
    sed -E 's/ *#.*//; s/ \[[^]]*\]//g'
}
