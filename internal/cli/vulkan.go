package cli

import _ "github.com/godwit/godwit/compute/vulkan" // empty without cgo, and on macOS without the tag vulkan
