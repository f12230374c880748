# shellcheck shell=bash disable=SC2034,SC2154  # common.sh sets host; the scripts use the lists.
# The host's packages. Each script installs its list, less what is there already.

# Debian 12's default Boost, 1.74, has neither JSON nor URL.
case $host in
  debian-12) boost=1.81 ;;
  *) boost=1.83 ;;
esac

# The tests' PostgreSQL, and the ICU that it links to
case $host in
  debian-12) postgres=15 icu=72 ;;
  debian-13) postgres=17 icu=76 ;;
  *) postgres=16 icu=74 ;;
esac

build_packages=(
  # The template and runsc
  ca-certificates
  debian-archive-keyring
  erofs-utils
  mmdebstrap
  patch

  # berth backup
  zstd

  # berth selftest
  iproute2
  openssl
  python3

  # Compiler and build tools
  ccache
  clang-22
  mold
  ninja-build
  pkg-config

  # Libraries
  "libboost$boost-dev"
  "libboost-json$boost-dev"
  "libboost-url$boost-dev"
  libarchive-dev
  libcli11-dev
  libfmt-dev
  libnftables-dev
  libnl-3-dev
  libnl-route-3-dev
  libpq-dev
  libseccomp-dev
  libsqlite3-dev
  libsqlitecpp-dev
  libssl-dev
  libtomlplusplus-dev
  libxxhash-dev
  libzstd-dev
  zlib1g-dev
)

# Those whose code ends up inside the programs, so that the Debian package carries their licences
compiled_in_packages=(
  "libboost$boost-dev"
  libarchive-dev
  libc6-dev
  libcli11-dev
  libfmt-dev
  libsqlitecpp-dev
  libtomlplusplus-dev
  libxxhash-dev
  zlib1g-dev
)

# Making the kernel and the disks of Firecracker's guests
kernel_packages=(
  cpio
  e2fsprogs
  kmod
  xz-utils
  zstd
)

lab_packages=(
  qemu-system-x86
)

test_packages=(
  chromium
  curl
  dpkg-dev
  fonts-dejavu-core
  libgmock-dev
  libgtest-dev
  librapidcheck-dev
  procps
  runc
  zstd
)

sanitizer_packages=(
  libclang-rt-22-dev
  llvm-22
)

lint_packages=(
  clang-format-22
  clang-tidy-22
  shellcheck
)
