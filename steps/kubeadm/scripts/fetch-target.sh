#!/bin/sh
# fetch-target.sh VERSION: unpacks the target's kubeadm and kubelet for the checks, and prints where.
scratch
apt_prepare "$SCRATCH/apt" "$1"
unpack kubeadm "$1" "$SCRATCH"
unpack kubelet "$1" "$SCRATCH"
rm -r "$SCRATCH/apt"
answer dir "$SCRATCH"
trap - EXIT
