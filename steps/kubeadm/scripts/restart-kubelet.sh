#!/bin/sh
restart_kubelet
progress "restarted the kubelet"
