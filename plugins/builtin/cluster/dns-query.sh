#!/bin/sh
# Sends the datagram on standard input to address $1, UDP port $2, and prints the reply, if one comes in 2 s.
# Hosts may have no DNS tool, but all that kubeadm's packages install on have bash.
set -eu
command -v bash >/dev/null || { echo 'bash is not installed' >&2; exit 1; }
# shellcheck disable=SC2016
timeout 2 bash -c 'exec 3<>"/dev/udp/$1/$2" && dd obs=4096 >&3 && exec dd bs=4096 count=1 <&3' bash "$1" "$2" 2>/dev/null || true
