#!/bin/sh
# flags.sh DIR QUESTION...: asks the programs in DIR about each "flag:NAME", "gate:NAME=VALUE" or "kubeadm:NAME=VALUE",
# and prints one line of answer for each. Nothing starts: the kubelet reads its flags and feature gates first,
# and then stops at a configuration file that cannot exist.
set -eu
dir=$1 && shift
"$dir/kubelet" --version >/dev/null
for question; do
	about=${question#*:}
	case $question in
	flag:*) timeout 20 "$dir/kubelet" "--$about=" --config=/dev/null/none --version ;;
	gate:*) timeout 20 "$dir/kubelet" "--feature-gates=$about" --config=/dev/null/none ;;
	kubeadm:*) timeout 20 "$dir/kubeadm" config images list "--feature-gates=$about" --kubernetes-version "$("$dir/kubeadm" version -o short)" ;;
	esac 2>&1 </dev/null | tr '\n' ' '
	echo
done
