#!/usr/bin/env bash
# package.sh BUILD FOLDER: makes FOLDER/berth_VERSION_ARCHITECTURE.deb, and prints its path.
set -euo pipefail
umask 022
build=$(realpath "$1") folder=$(realpath "$2") debian=$(realpath "$(dirname "$0")/../deploy/debian")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cp -r "$debian" root
cmake --install "$build" --prefix root/usr --strip >/dev/null
gzip -9n root/usr/share/man/man1/berth.1
mv root/usr/share/zsh/{site-functions,vendor-completions}
chmod -R u+w,go=u-w root
chmod 600 root/etc/berth/*  # An administrator may put a token or a password in these files.
(cd root && find etc -type f -printf '/%p\n') >root/DEBIAN/conffiles

mkdir debian && touch debian/control  # dpkg-shlibdeps needs this file to exist.
libraries=$(dpkg-shlibdeps -O root/usr/bin/berth 2>/dev/null)
version=$(root/usr/bin/berth --version)
cat >>root/DEBIAN/control <<END
Version: ${version#berth }
Architecture: $(dpkg --print-architecture)
Installed-Size: $(du -sk root | cut -f1)
Depends: ${libraries#shlibs:Depends=}, libcurl4, libpq5, tzdata
END
file=$folder/berth_${version#berth }_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group -Zgzip --build root "$file" >/dev/null
echo "$file"
