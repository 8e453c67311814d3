// Package vulkan runs compute graphs on a GPU. Importing it registers the device "vulkan":
//
//	import _ "github.com/godwit/godwit/compute/vulkan"
//
// It needs cgo to build, and a Vulkan 1.2 driver to run. On macOS it also needs the build tag
// vulkan, which links MoltenVK. Without them the package is empty and registers nothing.
//
// Weights stay in their stored type on the device, and sums are in F32. The same batches give the
// same bits on one device and driver; other batches may differ in the last ones.
package vulkan

//go:generate sh shaders/compile.sh
