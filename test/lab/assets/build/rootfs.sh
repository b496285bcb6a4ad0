#!/bin/sh
# rootfs.sh DIR: builds the system that every host boots from (DIR/root), and the images' shared layers.
set -eu
dir=$1 root=$1/root
export DEBIAN_FRONTEND=noninteractive LC_ALL=C

# The machine's own Debian mirror, or else debootstrap's default.
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
debootstrap --variant=minbase bookworm "$root" ${mirror:+"$mirror"}

printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"
chroot "$root" apt-get install --yes --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
	systemd systemd-sysv dbus openssh-server sudo procps kmod curl openssl python3 python3-apt \
	containerd runc containernetworking-plugins iproute2 iptables conntrack ethtool socat haproxy busybox-static
chroot "$root" apt-get clean
rm -f "$root/usr/sbin/policy-rc.d" "$root"/etc/ssh/ssh_host_* "$root/var/lib/dbus/machine-id" "$root/etc/resolv.conf"
find "$root/var/lib/apt/lists" -type f -delete
: >"$root/etc/apt/sources.list"

chroot "$root" useradd --create-home --shell /bin/bash ops
chroot "$root" useradd --create-home --shell /bin/bash guest
echo 'ops ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/ops"

# These would touch the kernel or the disk that hosts share with the machine, or wake up in mid-test.
chroot "$root" systemctl mask \
	systemd-sysctl systemd-modules-load systemd-binfmt proc-sys-fs-binfmt_misc.automount systemd-pstore \
	sys-kernel-debug.mount sys-kernel-tracing.mount dev-hugepages.mount \
	fstrim.timer e2scrub_all.timer e2scrub_reap apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer \
	console-getty getty-static getty@tty1 haproxy

layer() {
	name=$1
	shift
	chroot "$root" tar --create --dereference --file - "$@" >"$dir/$name.tar"
}
libs=/lib/x86_64-linux-gnu
# conda-forge links the Kubernetes programs against glibc.
layer glibc /lib64/ld-linux-x86-64.so.2 $libs/libc.so.6 $libs/libm.so.6 $libs/libdl.so.2 $libs/libpthread.so.0 $libs/libresolv.so.2
# shellcheck disable=SC2046
layer iptables /usr$libs/xtables \
	/usr/sbin/iptables /usr/sbin/iptables-save /usr/sbin/iptables-restore \
	/usr/sbin/ip6tables /usr/sbin/ip6tables-save /usr/sbin/ip6tables-restore \
	$(chroot "$root" ldd /usr/sbin/xtables-nft-multi /usr/sbin/conntrack | awk '$2 == "=>" && $1 != "libc.so.6" { print $3 }' | sort -u)
