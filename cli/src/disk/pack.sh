#!/bin/sh
# Usage: pack.sh DISK
#
# Inside a finished root: writes that root to the empty file DISK, as an EFI system partition and an
# ext4 partition. Nothing is mounted from the disk, so this needs no loop device and no real root.
set -eu

disk=$1
esp_start=1 esp_size=255 # MiB
root_start=$((esp_start + esp_size))
# The last MiB holds the copy of the partition table.
root_size=$(($(stat --dereference --format %s "$disk") / 1048576 - root_start - 1))

sfdisk --quiet --no-reread --no-tell-kernel "$disk" <<END
label: gpt
start=${esp_start}MiB, size=${esp_size}MiB, type=uefi, name=nestedsgx-esp
start=${root_start}MiB, size=${root_size}MiB, type=linux, name=nestedsgx-root
END

mkfs.fat -F 16 --offset $((esp_start * 2048)) "$disk" $((esp_size * 1024))
mcopy -s -i "$disk@@${esp_start}M" /efi/* ::

# mmdebstrap removes its settings only after the disk has been written, and must find them then.
cd /
tar --create --remove-files --ignore-failed-read --file /efi/settings.tar etc/apt/apt.conf.d/99debconf \
    etc/apt/apt.conf.d/*mmdebstrap etc/dpkg/dpkg.cfg.d/*mmdebstrap usr/sbin/policy-rc.d
find /tmp /run -xdev -mindepth 1 ! -name 'mmdebstrap.*' -delete

# A bind mount of the root shows it without what is mounted on /dev, /efi, /proc and /sys.
mount --bind / /mnt
mkfs.ext4 -q -F -E "offset=$((root_start * 1048576)),nodiscard,assume_storage_prezeroed=1" -d /mnt "$disk" "${root_size}M"
tar --extract --file /efi/settings.tar
