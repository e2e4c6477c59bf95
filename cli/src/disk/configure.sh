#!/bin/sh
# Turns a new Debian root into a NestedSGX guest. It runs inside that root, in a folder that has the
# guest packages, `authorized_keys`, `cmdline`, `hostname` and `include`, which lists more packages.
set -eu
export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8

# put FILE: writes standard input to FILE.
put() { install -D -m 644 /dev/stdin "$1"; }

put /etc/hostname <hostname
printf '127.0.0.1 localhost\n127.0.1.1 %s\n::1 localhost\n' "$(cat hostname)" | put /etc/hosts
put /etc/fstab <<END
PARTLABEL=nestedsgx-root /    ext4 defaults,x-systemd.growfs        0 1
PARTLABEL=nestedsgx-esp  /efi vfat umask=077,x-systemd.automount    0 0
END

# The boot loader gets an entry for each kernel that apt installs, now and later.
# The entries' paths are relative to a mount point, so there must be one.
mkdir /efi
mount -t tmpfs esp /efi
export SYSTEMD_ESP_PATH=/efi SYSTEMD_RELAX_ESP_CHECKS=1
put /etc/kernel/cmdline <cmdline
echo nestedsgx | put /etc/kernel/entry-token
# The disk is always a virtio disk, and a small initramfs boots sooner.
printf '%s\n' MODULES=list FSTYPE=ext4 RESUME=none | put /etc/initramfs-tools/conf.d/nestedsgx
printf '%s\n' virtio_pci virtio_blk ext4 | put /usr/share/initramfs-tools/modules.d/nestedsgx

# logind, which needs D-Bus, is what answers the power button.
xargs --arg-file include apt-get install --yes --no-install-recommends ./*.deb \
    systemd-sysv systemd-boot systemd-resolved dbus libpam-systemd libnss-systemd openssh-server \
    iproute2 zstd linux-image-cloud-amd64 linux-headers-cloud-amd64 e2fsprogs fdisk dosfstools mtools
# Neither a missing boot loader nor a kernel that DKMS has skipped is an error to apt.
ls /efi/EFI/BOOT/BOOTX64.EFI /efi/loader/entries/*.conf
for modules in /usr/lib/modules/*; do
    modinfo -k "${modules##*/}" --filename nestedsgx
done

install -D -m 600 authorized_keys /root/.ssh/authorized_keys
chmod 700 /root/.ssh
echo LANG=C.UTF-8 | put /etc/locale.conf
ln -sf ../locale.conf /etc/default/locale
# It fails noisily in a VM that has no vsock device.
mkdir -p /etc/systemd/system-generators
ln -s /dev/null /etc/systemd/system-generators/systemd-ssh-generator
echo "nestedsgx host key: $(cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub)"

# Without --network, QEMU's user-mode network names no router. The answers to a forwarded client
# from another machine need one all the same, even if another card has the better default route.
# These are the addresses that QEMU gives that card.
put /etc/systemd/network/50-forwarded.network <<END
[Match]
PermanentMACAddress=52:54:00:12:34:56

[Network]
DHCP=ipv4
LinkLocalAddressing=no
IPv6AcceptRA=no

[DHCPv4]
UseGateway=no

[Route]
Gateway=10.0.2.2
GatewayOnLink=yes
Metric=2048

[Route]
Gateway=10.0.2.2
GatewayOnLink=yes
Table=2048

[RoutingPolicyRule]
From=10.0.2.15
Table=2048
Priority=32000
END
put /etc/systemd/network/60-tap.network <<END
[Match]
Driver=virtio_net

[Network]
DHCP=yes
END
systemctl enable systemd-networkd.service

apt-get clean
: >/etc/machine-id
