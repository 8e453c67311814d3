//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	vk "github.com/vulkan-go/vulkan"

	"github.com/godwit/godwit/compute"
)

// A placement says who uses some memory.
type placement int

const (
	onDevice placement = iota // only the device
	inbound                   // the host writes a little, and the device reads it often
	onHost                    // bytes pass through once, in either direction
)

const (
	deviceLocal = vk.MemoryPropertyFlags(vk.MemoryPropertyDeviceLocalBit)
	mappable    = vk.MemoryPropertyFlags(vk.MemoryPropertyHostVisibleBit | vk.MemoryPropertyHostCoherentBit)
	hostCached  = vk.MemoryPropertyFlags(vk.MemoryPropertyHostCachedBit)
)

var placements = [...]struct {
	flags      []vk.MemoryPropertyFlags // the best first
	chunkBytes int
}{
	// A full discrete GPU is an error: spilling weights to the host would be slower than the CPU.
	onDevice: {[]vk.MemoryPropertyFlags{deviceLocal}, 64 << 20},
	inbound:  {[]vk.MemoryPropertyFlags{deviceLocal | mappable, mappable}, 1 << 20},
	onHost:   {[]vk.MemoryPropertyFlags{mappable | hostCached, mappable}, 1 << 20},
}

// typesFor returns the memory types to try, of those in a mask. Drivers list the plainest type first.
func (d *device) typesFor(where placement, mask uint32) (types []uint32) {
	choices := placements[where].flags
	if where == onDevice && d.kind == compute.Integrated { // its own heap may be a small part of the same RAM
		choices = append(slices.Clip(choices), mappable)
	}
	for _, wanted := range choices {
		for i, t := range d.memoryTypes {
			if mask>>i&1 == 1 && t.PropertyFlags&wanted == wanted {
				types = append(types, uint32(i))
				break
			}
		}
	}
	return types
}

// alignment suits uniform buffers on every device, and every load of the shaders.
const alignment = 256

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }

// A chunk is one allocation of the driver's, which may allow only 4,096. Small regions share one.
type chunk struct {
	where   placement
	memory  vk.DeviceMemory
	buffer  vk.Buffer
	address uint64
	bytes   int
	mapped  []byte
	taken   []region // by offset
}

// A region is part of a chunk. The zero value is none.
type region struct {
	chunk         *chunk
	offset, bytes int
}

func (r region) address() uint64                { return r.chunk.address + uint64(r.offset) }
func (r region) slice(offset, bytes int) region { return region{r.chunk, r.offset + offset, bytes} }
func (r region) isMapped() bool                 { return r.chunk.mapped != nil }
func (r region) mapped() []byte                 { return r.chunk.mapped[r.offset:][:r.bytes] }

func (r region) overlaps(s region) bool {
	return r.chunk == s.chunk && r.offset < s.offset+s.bytes && s.offset < r.offset+r.bytes
}

// take returns the first gap that is large enough.
func (c *chunk) take(bytes int) (region, bool) {
	start, i := 0, 0
	for ; i < len(c.taken) && c.taken[i].offset-start < bytes; i++ {
		start = roundUp(c.taken[i].offset+c.taken[i].bytes, alignment)
	}
	if c.bytes-start < bytes {
		return region{}, false
	}
	c.taken = slices.Insert(c.taken, i, region{c, start, bytes})
	return c.taken[i], true
}

// An allocator hands out a device's memory.
type allocator struct {
	*device
	handle vk.Device
	chunks []*chunk
}

// allocateMemory is a variable so that tests can exhaust a device.
var allocateMemory = vk.AllocateMemory

// allocate returns a region with unknown contents.
func (a *allocator) allocate(where placement, bytes int) (region, error) {
	if bytes < 1 {
		return region{}, fmt.Errorf("can't allocate %d bytes", bytes)
	}
	if bytes > a.maxBytes {
		return region{}, fmt.Errorf("allocating %d bytes, with at most %d in one piece: %w", bytes, a.maxBytes, ErrOutOfMemory)
	}
	for _, c := range a.chunks {
		if c.where == where {
			if r, ok := c.take(bytes); ok {
				return r, nil
			}
		}
	}
	chunkBytes := placements[where].chunkBytes
	if bytes > chunkBytes/4 {
		chunkBytes = roundUp(bytes, alignment)
	}
	c := &chunk{where: where, bytes: chunkBytes}
	if err := a.back(c); err != nil {
		a.destroy(c)
		return region{}, fmt.Errorf("allocating %d bytes on %s: %w", bytes, a.name, err)
	}
	a.chunks = append(a.chunks, c)
	r, _ := c.take(bytes)
	return r, nil
}

// back gives a chunk its buffer and its memory.
func (a *allocator) back(c *chunk) error {
	const addressable = 0x20000
	info := vk.BufferCreateInfo{SType: vk.StructureTypeBufferCreateInfo, Size: vk.DeviceSize(c.bytes), Usage: vk.BufferUsageFlags(
		addressable | vk.BufferUsageStorageBufferBit | vk.BufferUsageUniformBufferBit | vk.BufferUsageTransferSrcBit | vk.BufferUsageTransferDstBit)}
	defer info.Free()
	var buffer vk.Buffer
	if err := check("making a buffer", vk.CreateBuffer(a.handle, &info, nil, &buffer)); err != nil {
		return err
	}
	c.buffer = buffer
	var needs vk.MemoryRequirements
	vk.GetBufferMemoryRequirements(a.handle, buffer, &needs)
	defer needs.Free()
	needs.Deref()

	flags := addressedAllocation()
	defer flags.free()
	err := errors.New("the device has no such memory")
	for _, index := range a.typesFor(c.where, needs.MemoryTypeBits) {
		if heap := a.heaps[a.memoryTypes[index].HeapIndex]; needs.Size > heap.Size { // a driver need not refuse it
			err = fmt.Errorf("the heap has %d bytes: %w", heap.Size, ErrOutOfMemory)
			continue
		}
		info := vk.MemoryAllocateInfo{SType: vk.StructureTypeMemoryAllocateInfo, PNext: flags.head, AllocationSize: needs.Size, MemoryTypeIndex: index}
		var memory vk.DeviceMemory
		err = check("the driver refused", allocateMemory(a.handle, &info, nil, &memory))
		if info.Free(); err == nil {
			c.memory = memory
			break
		}
	}
	if err != nil {
		return err
	}
	if err := check("binding memory", vk.BindBufferMemory(a.handle, buffer, c.memory, 0)); err != nil {
		return err
	}
	if c.address = bufferAddress(a.handle, buffer); c.where == onDevice {
		return nil
	}
	var start unsafe.Pointer
	if err := check("mapping memory", vk.MapMemory(a.handle, c.memory, 0, vk.DeviceSize(c.bytes), 0, &start)); err != nil {
		return err
	}
	c.mapped = unsafe.Slice((*byte)(start), c.bytes)
	return nil
}

// release frees a region that the device is done with, if there is one, and zeroes it.
func (a *allocator) release(r *region) {
	if c := r.chunk; c != nil {
		if c.taken = slices.DeleteFunc(c.taken, func(taken region) bool { return taken == *r }); len(c.taken) == 0 {
			a.chunks = slices.DeleteFunc(a.chunks, func(other *chunk) bool { return other == c })
			a.destroy(c)
		}
	}
	*r = region{}
}

func (a *allocator) destroy(c *chunk) {
	vk.DestroyBuffer(a.handle, c.buffer, nil)
	vk.FreeMemory(a.handle, c.memory, nil)
}
