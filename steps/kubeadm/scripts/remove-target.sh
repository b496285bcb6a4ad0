#!/bin/sh
# remove-target.sh DIR
case $1 in "$WORK"-check.*) rm -rf "$1" ;; *) fail "$1 is not a directory of ours" ;; esac
