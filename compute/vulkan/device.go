//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	vk "github.com/vulkan-go/vulkan"

	"github.com/godwit/godwit/compute"
)

// A device is what a physical device can do.
type device struct {
	physical    vk.PhysicalDevice
	name        string
	kind        compute.DeviceKind
	cacheName   string // differs between devices and between drivers
	extensions  map[string]bool
	family      uint32 // of queues
	memoryTypes []vk.MemoryType
	heaps       []vk.MemoryHeap

	subgroup    int
	sharedBytes int
	maxGroups   int
	maxBytes    int         // of a buffer
	matrices    matrixShape // zero without matrix units
}

// A matrixShape is a product that matrix units compute: [m, k] by [k, n].
type matrixShape struct{ m, n, k int }

const (
	matrixExtension = "VK_KHR_cooperative_matrix"
	maxThreads      = 256 // of any shader's workgroup
)

// describe returns a device, with its name even if there is a reason why it can't be used.
func describe(physical vk.PhysicalDevice) (*device, error) {
	var p vk.PhysicalDeviceProperties
	vk.GetPhysicalDeviceProperties(physical, &p)
	defer p.Free()
	p.Deref()
	p.Limits.Deref()
	d := &device{
		physical:    physical,
		name:        vk.ToString(p.DeviceName[:]),
		kind:        kindOf(p.DeviceType),
		cacheName:   fmt.Sprintf("%04x-%04x-%x", p.VendorID, p.DeviceID, p.PipelineCacheUUID),
		extensions:  extensionsOf(physical),
		sharedBytes: int(p.Limits.MaxComputeSharedMemorySize),
		maxGroups:   int(min(p.Limits.MaxComputeWorkGroupCount[0], math.MaxInt32)),
	}
	if p.ApiVersion < vk.MakeVersion(1, 2, 0) {
		return d, fmt.Errorf("its driver has Vulkan %s, and 1.2 is needed", vk.Version(p.ApiVersion))
	}
	subgroup, hasSums, allocation := queryLimits(physical)
	if p.ApiVersion >= vk.MakeVersion(1, 3, 0) {
		allocation = min(allocation, queryLargestBuffer(physical))
	}
	d.subgroup, d.maxBytes = subgroup, int(min(allocation, math.MaxUint32, math.MaxInt))&^(alignment-1) // shaders have 32-bit offsets
	switch {
	case !hasFeatures(physical, false):
		return d, errors.New("it lacks buffer device addresses")
	case !hasSums:
		return d, errors.New("it lacks subgroup arithmetic")
	case p.Limits.MaxComputeWorkGroupInvocations < maxThreads || p.Limits.MaxComputeWorkGroupSize[0] < maxThreads:
		return d, fmt.Errorf("its workgroups have fewer than %d threads", maxThreads)
	case !d.findQueue():
		return d, errors.New("it has no compute queue")
	}
	d.findMemory()
	if d.extensions[matrixExtension] && p.ApiVersion >= vk.MakeVersion(1, 3, 0) && os.Getenv("GODWIT_VULKAN_MATRICES") != "off" {
		d.findMatrices()
	}
	return d, nil
}

func kindOf(t vk.PhysicalDeviceType) compute.DeviceKind {
	switch t {
	case vk.PhysicalDeviceTypeDiscreteGpu:
		return compute.Discrete
	case vk.PhysicalDeviceTypeIntegratedGpu, vk.PhysicalDeviceTypeVirtualGpu:
		return compute.Integrated
	}
	return compute.Software
}

// findQueue prefers a queue with no graphics, so that a long prompt doesn't hold up the desktop.
func (d *device) findQueue() (found bool) {
	for i, flags := range queueFlags(d.physical) {
		if flags&vk.QueueComputeBit != 0 && (!found || flags&vk.QueueGraphicsBit == 0) {
			d.family, found = uint32(i), true
		}
	}
	return found
}

func (d *device) findMemory() {
	var p vk.PhysicalDeviceMemoryProperties
	vk.GetPhysicalDeviceMemoryProperties(d.physical, &p)
	defer p.Free()
	p.Deref()
	for _, t := range p.MemoryTypes[:p.MemoryTypeCount] {
		t.Deref()
		d.memoryTypes = append(d.memoryTypes, vk.MemoryType{PropertyFlags: t.PropertyFlags, HeapIndex: t.HeapIndex})
	}
	for _, h := range p.MemoryHeaps[:p.MemoryHeapCount] {
		h.Deref()
		d.heaps = append(d.heaps, vk.MemoryHeap{Size: h.Size})
	}
}

// findMatrices takes the largest shape that the cooperative shaders can tile with.
func (d *device) findMatrices() {
	if !hasFeatures(d.physical, true) || 4*d.subgroup > maxThreads || d.sharedBytes < 32<<10 {
		return
	}
	for _, s := range queryMatrixShapes(d.physical) {
		fits := !slices.ContainsFunc([]int{s.m, s.n, s.k}, func(side int) bool { return side != 8 && side != 16 })
		if fits && s.m*s.n*s.k > d.matrices.m*d.matrices.n*d.matrices.k {
			d.matrices = s
		}
	}
}

func (d *device) hasMatrices() bool { return d.matrices.m > 0 }

// freeMemory returns the room in the largest heap that weights go to.
func (d *device) freeMemory() (free int64) {
	for _, index := range d.typesFor(onDevice, math.MaxUint32) {
		if heap := d.memoryTypes[index].HeapIndex; d.extensions["VK_EXT_memory_budget"] {
			free = max(free, queryBudget(d.physical, heap))
		} else {
			free = max(free, int64(d.heaps[heap].Size))
		}
	}
	return free
}

func (d *device) open() (handle vk.Device, err error) {
	var extensions []string
	if d.hasMatrices() {
		extensions = append(extensions, matrixExtension+"\x00")
	}
	if subset := "VK_KHR_portability_subset"; d.extensions[subset] { // a device that has it requires it
		extensions = append(extensions, subset+"\x00")
	}
	features := enabledFeatures(d.hasMatrices())
	defer features.free()
	info := vk.DeviceCreateInfo{
		SType: vk.StructureTypeDeviceCreateInfo, PNext: features.head,
		QueueCreateInfoCount:  1,
		PQueueCreateInfos:     []vk.DeviceQueueCreateInfo{{SType: vk.StructureTypeDeviceQueueCreateInfo, QueueFamilyIndex: d.family, QueueCount: 1, PQueuePriorities: []float32{1}}},
		EnabledExtensionCount: uint32(len(extensions)), PpEnabledExtensionNames: extensions,
	}
	defer info.Free()
	err = check("opening "+d.name, vk.CreateDevice(d.physical, &info, nil, &handle))
	return handle, err
}
