#!/bin/sh
# pull-images.sh VERSION: pulls the control plane's images through the node's own runtime.
dir=$WORK/$1
pull() {
	{ "$dir/kubeadm" config images pull --config "$dir/config.yaml" 2>&1 && : >"$dir/pulled"; } |
		while IFS= read -r line; do
			case $line in *"] Pulled "*) progress "pulled ${line##* }" ;; *) printf '%s\n' "$line" ;; esac
		done
}
rm -f "$dir/pulled"
growing "$IMAGE_STORE" pull
[ -f "$dir/pulled" ]
