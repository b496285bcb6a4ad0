#!/bin/sh
# images.sh DIR: the images that the kubeadm in DIR names for the ClusterConfiguration on standard input.
set -eu
cat | timeout 20 "$1/kubeadm" config images list --config /dev/stdin
