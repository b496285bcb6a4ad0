#!/bin/sh
# Installs the Debian packages that the lab needs on the machine itself. None of them runs a service.
set -eu
for program in debootstrap ip ssh curl nsenter unshare; do
	if ! command -v "$program" >/dev/null; then
		command -v apt-get >/dev/null || {
			echo "$program is missing, and there is no apt-get to install it: the lab needs Debian" >&2
			exit 1
		}
		apt-get update
		DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
			debootstrap iproute2 openssh-client curl ca-certificates util-linux
		exit
	fi
done
