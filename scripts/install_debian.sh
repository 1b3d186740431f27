#!/usr/bin/env bash
# usage: install_debian.sh PACKAGE...    Installs those that are missing, through sudo unless you are root.
set -euo pipefail
dpkg -s "$@" >/dev/null 2>&1 && exit
as_root=()
[[ $EUID == 0 ]] || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
