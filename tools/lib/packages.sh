# shellcheck shell=bash
# Installing system packages. Everything here writes to standard error only.

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

has() { command -v "$1" >/dev/null; }

has_apt() { has apt-get && has dpkg-query; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    die "this needs root and there is no sudo. As root, run: $*"
  fi
}

is_installed() {
  dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

update_package_lists() { as_root apt-get -qq update >&2; }

# Whether apt knows a version of the package that it could install.
is_installable() { [[ $(LC_ALL=C apt-cache policy "$1" 2>/dev/null) =~ Candidate:\ [0-9] ]]; }

apt_install() {
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
    install --yes --no-install-recommends "$@" </dev/null >&2
}

# need_packages PKG...: installs those of the Debian packages that are missing. Other systems name
# their packages differently, so there it lists them and leaves the verdict to the build.
need_packages() {
  if ! has_apt; then
    say "This needs your system's equivalents of these Debian packages: $*"
    return 0
  fi
  local package missing=()
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  say "Installing missing packages: ${missing[*]}"
  # Lists that are absent show in a dry run; lists that are stale show only when a download fails.
  if apt-get --simulate install "${missing[@]}" &>/dev/null && apt_install "${missing[@]}"; then
    return 0
  fi
  update_package_lists || say "Some package lists could not be updated."
  apt_install "${missing[@]}" || die "could not install: ${missing[*]}"
}
