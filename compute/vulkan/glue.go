//go:build cgo && (!darwin || vulkan)

package vulkan

/*
#cgo CFLAGS: -std=c23
#cgo linux LDFLAGS: -ldl
#cgo noescape godwit_submit
#cgo nocallback godwit_submit
#cgo noescape godwit_wait
#cgo nocallback godwit_wait
#include <stdlib.h>
#include "glue.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	vk "github.com/vulkan-go/vulkan"
)

// check turns the result of a call into an error.
func check(action string, result vk.Result) error {
	switch result {
	case vk.Success:
		return nil
	case vk.ErrorOutOfDeviceMemory, vk.ErrorOutOfHostMemory, vk.ErrorTooManyObjects:
		return fmt.Errorf("%s: %w", action, ErrOutOfMemory)
	case vk.ErrorDeviceLost:
		return fmt.Errorf("%s: %w", action, ErrDeviceLost)
	}
	return fmt.Errorf("%s: %w", action, vk.Error(result))
}

// loadLibrary opens the loader under the name that users have, which vulkan-go's own doesn't try.
func loadLibrary() error {
	lookUp := C.godwit_load()
	if lookUp == nil {
		return errors.New("no Vulkan loader is installed (libvulkan.so.1 or vulkan-1.dll)")
	}
	vk.SetGetInstanceProcAddr(lookUp)
	return vk.Init()
}

func bindInstance(instance vk.Instance) error {
	C.godwit_bind(unsafe.Pointer(instance))
	return vk.InitInstance(instance)
}

// extensionsOf returns the names of a device's extensions, or with nil those of the instance.
func extensionsOf(physical vk.PhysicalDevice) map[string]bool {
	var count C.uint32_t
	C.godwit_extensions(unsafe.Pointer(physical), &count, nil)
	list, names := make([]C.godwit_extension, count), map[string]bool{}
	C.godwit_extensions(unsafe.Pointer(physical), &count, unsafe.SliceData(list))
	for i := range list {
		names[C.GoString(&list[i].name[0])] = true
	}
	return names
}

// queueFlags returns what each family of queues can do.
func queueFlags(physical vk.PhysicalDevice) (flags []vk.QueueFlagBits) {
	var count C.uint32_t
	C.godwit_queue_families(unsafe.Pointer(physical), &count, nil)
	list := make([]C.godwit_queue_family, count)
	C.godwit_queue_families(unsafe.Pointer(physical), &count, unsafe.SliceData(list))
	for _, family := range list {
		flags = append(flags, vk.QueueFlagBits(family.flags))
	}
	return flags
}

// A chain is a list of structs in C memory, linked by pNext. The last one added leads it.
type chain struct{ head unsafe.Pointer }

// The VkStructureType values that vulkan-go lacks.
const (
	typeFloat16Features  = 1000082000
	typeMemoryModel      = 1000211000
	typeSubgroupControl  = 1000225002
	typeMemoryBudget     = 1000237000
	typeStandardLayout   = 1000253000
	typeAddressFeatures  = 1000257000
	typeMaintenance4     = 1000413001
	typeMatrixFeatures   = 1000506000
	typeMatrixProperties = 1000506001
)

func extend[T any](c *chain, structureType vk.StructureType) *T {
	var zero T
	link := (*C.godwit_link)(C.calloc(1, C.size_t(unsafe.Sizeof(zero))))
	link._type, link.next = C.uint32_t(structureType), c.head
	c.head = unsafe.Pointer(link)
	return (*T)(c.head)
}

func (c *chain) free() {
	for c.head != nil {
		next := (*C.godwit_link)(c.head).next
		C.free(c.head)
		c.head = next
	}
}

// The features that every shader needs, and those that matrix units need too. Each is first in its struct.
var (
	baseFeatures   = []vk.StructureType{typeAddressFeatures, typeStandardLayout}
	matrixFeatures = []vk.StructureType{typeFloat16Features, typeMatrixFeatures}
)

// featureChain links the structs of the features, and returns their flags.
func featureChain(c *chain, matrices bool) (flags []*C.uint32_t) {
	for _, t := range baseFeatures {
		flags = append(flags, &extend[C.godwit_feature](c, t).wanted)
	}
	if matrices {
		for _, t := range matrixFeatures {
			flags = append(flags, &extend[C.godwit_feature](c, t).wanted)
		}
		// Once the memory model is on, any shader's atomics need its device scope.
		memory := extend[C.godwit_memory_model_features](c, typeMemoryModel)
		flags = append(flags, &memory.model, &memory.device_scope, &extend[C.godwit_subgroup_features](c, typeSubgroupControl).full)
	}
	return flags
}

func hasFeatures(physical vk.PhysicalDevice, matrices bool) bool {
	var c chain
	defer c.free()
	flags := featureChain(&c, matrices)
	extend[C.godwit_features](&c, vk.StructureTypePhysicalDeviceFeatures2)
	C.godwit_query_features(unsafe.Pointer(physical), c.head)
	for _, flag := range flags {
		if *flag == 0 {
			return false
		}
	}
	return true
}

func enabledFeatures(matrices bool) (c chain) {
	for _, flag := range featureChain(&c, matrices) {
		*flag = 1
	}
	return c
}

// addressedAllocation lets shaders reach an allocation by address.
func addressedAllocation() (c chain) {
	const deviceAddress = 2
	extend[C.godwit_allocate_flags](&c, vk.StructureTypeMemoryAllocateFlagsInfo).flags = deviceAddress
	return c
}

// queryLimits returns the size of a subgroup, whether compute shaders have its sums, and the largest allocation.
func queryLimits(physical vk.PhysicalDevice) (subgroup int, sums bool, allocation uint64) {
	var c chain
	defer c.free()
	s := extend[C.godwit_subgroup_properties](&c, vk.StructureTypePhysicalDeviceSubgroupProperties)
	a := extend[C.godwit_allocation_properties](&c, vk.StructureTypePhysicalDeviceMaintenance3Properties)
	extend[C.godwit_properties](&c, vk.StructureTypePhysicalDeviceProperties2)
	C.godwit_query_properties(unsafe.Pointer(physical), c.head)
	sums = s.stages&C.uint32_t(vk.ShaderStageComputeBit) != 0 && s.operations&C.uint32_t(vk.SubgroupFeatureArithmeticBit) != 0
	return int(s.size), sums, uint64(a.largest)
}

// queryLargestBuffer needs Vulkan 1.3. The limit may be below that of an allocation.
func queryLargestBuffer(physical vk.PhysicalDevice) uint64 {
	var c chain
	defer c.free()
	b := extend[C.godwit_buffer_properties](&c, typeMaintenance4)
	extend[C.godwit_properties](&c, vk.StructureTypePhysicalDeviceProperties2)
	C.godwit_query_properties(unsafe.Pointer(physical), c.head)
	return uint64(b.largest)
}

// queryBudget returns how much more of a heap the process can have.
func queryBudget(physical vk.PhysicalDevice, heap uint32) int64 {
	var c chain
	defer c.free()
	b := extend[C.godwit_memory_budget](&c, typeMemoryBudget)
	extend[C.godwit_properties](&c, vk.StructureTypePhysicalDeviceMemoryProperties2)
	C.godwit_query_memory(unsafe.Pointer(physical), c.head)
	return max(0, int64(b.budget[heap])-int64(b.usage[heap]))
}

// queryMatrixShapes returns the shapes in which a subgroup multiplies F16 into F32.
func queryMatrixShapes(physical vk.PhysicalDevice) (shapes []matrixShape) {
	const float16, float32, subgroupScope = 0, 1, 3
	var count C.uint32_t
	C.godwit_matrix_shapes(unsafe.Pointer(physical), &count, nil)
	list := make([]C.godwit_matrix_shape, count)
	for i := range list {
		list[i].link._type = typeMatrixProperties
	}
	C.godwit_matrix_shapes(unsafe.Pointer(physical), &count, unsafe.SliceData(list))
	for _, s := range list {
		if s.a == float16 && s.b == float16 && s.c == float32 && s.result == float32 && s.scope == subgroupScope {
			shapes = append(shapes, matrixShape{int(s.m), int(s.n), int(s.k)})
		}
	}
	return shapes
}

// ref copies a handle for C, so that cgo doesn't inspect the struct that it lies in.
func ref[Handle any](handle Handle) C.handle_ref { return C.handle_ref(unsafe.Pointer(&handle)) }

func bufferAddress(device vk.Device, buffer vk.Buffer) uint64 {
	return uint64(C.godwit_buffer_address(unsafe.Pointer(device), ref(buffer)))
}

func createPipeline(device vk.Device, cache vk.PipelineCache, layout vk.PipelineLayout, module vk.ShaderModule, stageFlags uint32, constants []uint32) (pipeline vk.Pipeline, result vk.Result) {
	result = vk.Result(C.godwit_create_pipeline(unsafe.Pointer(device), ref(cache), ref(layout), ref(module), C.uint32_t(stageFlags),
		C.uint32_t(len(constants)), (*C.uint32_t)(unsafe.SliceData(constants)), unsafe.Pointer(&pipeline)))
	return pipeline, result
}

func bindUniform(device vk.Device, set vk.DescriptorSet, binding int, kind vk.DescriptorType, r region, bytes int) {
	C.godwit_bind_uniform(unsafe.Pointer(device), ref(set), C.uint32_t(binding), C.uint32_t(kind), ref(r.chunk.buffer), C.uint64_t(r.offset), C.uint64_t(bytes))
}

// An access is one side of a barrier.
type access struct {
	stages vk.PipelineStageFlagBits
	kinds  vk.AccessFlagBits
}

func recordBarrier(commands vk.CommandBuffer, from, to access) {
	C.godwit_barrier(unsafe.Pointer(commands), C.uint32_t(from.stages), C.uint32_t(from.kinds), C.uint32_t(to.stages), C.uint32_t(to.kinds))
}

func recordCopy(commands vk.CommandBuffer, dst, src region) {
	C.godwit_copy(unsafe.Pointer(commands), ref(src.chunk.buffer), C.uint64_t(src.offset), ref(dst.chunk.buffer), C.uint64_t(dst.offset), C.uint64_t(src.bytes))
}

func submitCommands(device vk.Device, queue vk.Queue, first, second vk.CommandBuffer, fence *vk.Fence) vk.Result {
	return vk.Result(C.godwit_submit(unsafe.Pointer(device), unsafe.Pointer(queue), unsafe.Pointer(first), unsafe.Pointer(second), C.handle_ref(unsafe.Pointer(fence))))
}

func waitForFence(device vk.Device, fence *vk.Fence, timeout time.Duration) vk.Result {
	return vk.Result(C.godwit_wait(unsafe.Pointer(device), C.handle_ref(unsafe.Pointer(fence)), C.uint64_t(timeout)))
}
