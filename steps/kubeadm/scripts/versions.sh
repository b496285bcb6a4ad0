#!/bin/sh
# versions.sh MINOR: lists what the host's repositories offer for a minor such as 1.34.
scratch
apt_prepare "$SCRATCH" "$1"
for package in kubeadm kubelet; do answer "$package" "$(offered "$package")"; done
