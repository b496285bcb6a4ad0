#!/bin/sh
# images.sh VERSION: lists the images that the staged kubeadm gives this cluster.
"$WORK/$1/kubeadm" config images list --config "$WORK/$1/config.yaml"
