#!/bin/sh
# Compiles the shaders with glslc and SPIRV-Tools. They are left unoptimized: inlining would multiply
# their size, and a driver does it anyway once it knows the specialization constants.
set -eu
export LC_ALL=C
cd "$(dirname "$0")"
for source in *.comp; do
	glslc --target-env=vulkan1.2 -Werror -O0 -o - "$source" |
		spirv-opt --target-env=vulkan1.2 --skip-validation --strip-debug --eliminate-local-single-block --eliminate-local-single-store \
			--eliminate-dead-code-aggressive --compact-ids -o "${source%.comp}.spv" -
	spirv-val --target-env vulkan1.2 --uniform-buffer-standard-layout "${source%.comp}.spv"
done
cat *.comp *.glsl | sha256sum | cut -c 1-64 >sources.sha256 # a test checks that they are compiled
