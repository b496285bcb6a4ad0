#!/bin/sh
# Resets each established SSH connection, and prints a line for it.
set -eu
ss --kill --no-header --tcp --numeric state established 'sport = :22'
