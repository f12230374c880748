# shellcheck shell=bash
# Debian's kernels: the guests' and the lab's.

# unpack_kernel FOLDER PACKAGES: unpacks a kernel package, indexes its modules, and sets
# kernel_root and kernel_version.
unpack_kernel() {
  kernel_root=$1
  "$(dirname "${BASH_SOURCE[0]}")/unpack-debian" "$kernel_root" "$2"
  kernel_version=$(ls "$kernel_root/usr/lib/modules")
  [[ -e $kernel_root/lib ]] || ln -s usr/lib "$kernel_root/lib"
  depmod --basedir "$kernel_root" "$kernel_version"
}

# stage_modules FOLDER MODULE...: puts the modules and those that they need there, unpacked, under
# names that sort in the order to load them.
stage_modules() {
  local file count=10
  mkdir -p "$1"
  modprobe --config /dev/null --dirname "$kernel_root" --set-version "$kernel_version" \
    --show-depends --all "${@:2}" | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r file; do
      xz --decompress --stdout "$file" >"$1/$count-$(basename "$file" .xz)"
      ((count++))
    done
}

# archive_initramfs FOLDER: writes the folder to stdout as an initramfs.
archive_initramfs() {
  (cd "$1" && find . | cpio --quiet --create --format=newc --owner=0:0)
}
