#!/bin/sh
# patches.sh DIR: a line "BASE64 NAME" for each of kubeadm's patches of the kubelet's configuration.
set -eu
[ -d "$1" ] || { echo "the patches directory $1 does not exist; every node needs it, even if empty" >&2; exit 1; }
for file in "$1"/kubeletconfiguration*; do
	case $file in *.yaml | *.json) printf '%s %s\n' "$(base64 <"$file" | tr -d '\n')" "${file##*/}" ;; esac
done
