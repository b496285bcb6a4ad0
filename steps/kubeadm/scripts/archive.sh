#!/bin/sh
# Writes a gzipped tar of the configuration that an upgrade rewrites, and of a control plane's keys.
{
	[ ! -f "$LIVE/kube-apiserver.yaml" ] || echo "$KUBE"
	for file in config.yaml instance-config.yaml kubeadm-flags.env; do
		[ ! -f "$KUBELET/$file" ] || echo "$KUBELET/$file"
	done
	sources_matching "$MINOR_REPO"
} | sed 's#^/##' | tar -czf - -C / --exclude "${KUBE#/}/tmp" -T -
