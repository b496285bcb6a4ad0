#!/bin/sh
# Prints the CoreDNS image that the kubeadm in directory $1 deploys for Kubernetes $2.
set -eu
images=$("$1/kubeadm" config images list --kubernetes-version "$2")
printf '%s\n' "$images" | grep /coredns:
