#!/bin/sh
# Prints what an upgrade may change on a host, as lines of KIND NAME VALUE.
set -eu
dpkg-query --show --showformat 'package ${Package} ${db:Status-Status}=${Version}\n' kubeadm kubectl kubelet
apt-mark showhold | sed 's/.*/hold & held/'
find /etc/kubernetes /etc/apt /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env -type f -exec sha256sum {} + |
	awk '{ print "file", $2, $1 }'
find /etc /home /root /tmp /usr/local /usr/lib/systemd /var -xdev -path /var/log -prune -o -name '*upgraded*' -prune -printf 'leftover %p file\n'
systemctl list-units --all --plain --no-legend 'upgraded*' | awk '{ print "leftover", $1, "unit" }'
