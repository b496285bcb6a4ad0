#!/bin/sh
# packages.sh REPOSITORY VERSION ROLE: installs and holds Kubernetes, and pulls the images that the host will run.
set -eu
repository=$1 version=$2 role=$3
echo "deb [trusted=yes] $repository /" >/etc/apt/sources.list.d/kubernetes.list
apt-get update
apt-get install --yes "kubeadm=$version-*" "kubelet=$version-*" "kubectl=$version-*"
apt-mark hold kubeadm kubelet kubectl
apt-get clean
systemctl daemon-reload
systemctl enable kubelet
if [ "$role" = control-plane ]; then
	kubeadm config images pull --kubernetes-version "$version"
fi
