#!/bin/sh
# Says which Node this host is and what it runs.
answer hostname "$(uname -n)"
answer boot-id "$(cat /proc/sys/kernel/random/boot_id)"
answer_file ca "$KUBE/pki/ca.crt"
[ ! -f "$KUBE/pki/ca.key" ] || answer signs yes
[ ! -f "$WORK/holds" ] || answer interrupted yes
for program in apt-get systemd-run flock curl; do
	command -v "$program" >/dev/null || answer "lacks-$program" yes
done

if [ -f "$KUBE/kubelet.conf" ]; then
	# The file holds the private key too, which must stay here.
	file=$(sed -n 's/^ *client-certificate: *//p' "$KUBE/kubelet.conf" | tr -d '"\r' | head -n 1)
	answer kubelet-cert "$(
		if [ -f "$file" ]; then cat "$file"; else sed -n 's/^ *client-certificate-data: *//p' "$KUBE/kubelet.conf" | base64 -d; fi |
			sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p'
	)"
fi
for package in kubeadm kubelet kubectl; do answer "$package" "$(installed "$package")"; done
answer cri-socket "$(cat "$KUBELET/instance-config.yaml" "$KUBELET/kubeadm-flags.env" 2>/dev/null | grep -Eo 'unix://[^" ]+' | head -n 1)"
for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do
	answer_file "$component" "$LIVE/$component.yaml"
done
