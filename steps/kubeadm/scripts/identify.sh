#!/bin/sh
# Reads the cluster's certificate authority and the credentials that the daemon keeps in memory.
[ ! -d /var/lib/rancher/k3s/server ] || answer foreign k3s
[ ! -d /var/lib/rancher/rke2/server ] || answer foreign RKE2
[ ! -d /etc/origin/master ] || answer foreign "OKD 3"
[ ! -d "$KUBE/static-pod-resources" ] || answer foreign "OpenShift 4"
answer_file ca "$KUBE/pki/ca.crt"
answer_file kubeconfig "$KUBE/admin.conf"
answer_file etcd-ca "$KUBE/pki/etcd/ca.crt"
answer_file etcd-cert "$KUBE/pki/apiserver-etcd-client.crt"
answer_file etcd-key "$KUBE/pki/apiserver-etcd-client.key"
