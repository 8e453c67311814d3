#!/usr/bin/env bash
# Builds the archives of a release into a folder: scripts/release.sh dist
# It runs on Linux amd64, with Go, a C compiler and zip. The version is that of the checkout's tag.
set -euo pipefail
mkdir -p "${1:?usage: release.sh FOLDER}"
out="$(cd "$1" && pwd)"
cd "$(dirname "$0")/.."
version="$(git describe --tags --always --dirty)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

for target in {linux,darwin,windows}/{amd64,arm64}; do
	name="godwit-$version-${target/\//-}"
	# Vulkan needs cgo, and so a C compiler for the target.
	cgo=0
	[ "$target" != linux/amd64 ] || cgo=1
	CGO_ENABLED=$cgo GOOS="${target%/*}" GOARCH="${target#*/}" go build -buildvcs=true -trimpath -ldflags=-s -o "$work/$name/" ./cmd/godwit
	cp -r LICENSE README.md docs "$work/$name"
	if [ "${target%/*}" = windows ]; then
		(cd "$work" && zip -qr - "$name") >"$out/$name.zip"
	else
		tar -C "$work" -czf "$out/$name.tar.gz" "$name"
	fi
done
cd "$out"
sha256sum "godwit-$version"-* | tee SHA256SUMS
