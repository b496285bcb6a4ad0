#!/bin/sh
# Runs at boot, before the kubelet, if the host went down while its manifests were being changed.
complete_manifests
disarm
