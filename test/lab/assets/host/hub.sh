#!/bin/sh
# The hub's process 1: serves packages and images, and balances the API servers.
set -eu
busybox httpd -p 127.0.0.1:8079 -h /srv/www
exec haproxy -db -f /etc/haproxy/haproxy.cfg
