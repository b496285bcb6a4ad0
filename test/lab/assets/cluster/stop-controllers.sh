#!/bin/sh
# Stops whatever would create a pod or take a lease again, and leaves etcd and the API server running.
set -eu
systemctl stop kubelet
for pid in $(pidof kube-controller-manager kube-scheduler); do
	kill -KILL "$pid"
done
