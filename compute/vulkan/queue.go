//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	vk "github.com/vulkan-go/vulkan"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/fault"
)

// A queue runs one submission at a time. Transfers wait for the next one and go ahead of it, so
// that many small ones cost no submission of their own.
type queue struct {
	handle vk.Device
	queue  vk.Queue
	pool   vk.CommandPool
	fence  *vk.Fence
	polls  bool

	busy bool  // with a submission
	lost error // once the device is

	transfers    vk.CommandBuffer
	transferring bool // transfers is being recorded
	staging      region
	staged       int

	dispatches, submissions, uploaded, downloaded atomic.Int64
}

const stagingBytes = 16 << 20

var (
	deviceWrites = access{vk.PipelineStageComputeShaderBit | vk.PipelineStageTransferBit, vk.AccessShaderWriteBit | vk.AccessTransferWriteBit}
	deviceUses   = access{deviceWrites.stages, deviceWrites.kinds | vk.AccessShaderReadBit | vk.AccessUniformReadBit | vk.AccessTransferReadBit}
	shaderWrites = access{vk.PipelineStageComputeShaderBit, vk.AccessShaderWriteBit}
	shaderUses   = access{shaderWrites.stages, shaderWrites.kinds | vk.AccessShaderReadBit}
	hostUses     = access{vk.PipelineStageHostBit, vk.AccessHostReadBit | vk.AccessHostWriteBit}
)

func (q *queue) open(memory *allocator) (err error) {
	q.handle, q.fence, q.polls = memory.handle, new(vk.Fence), memory.kind != compute.Software
	var handle vk.Queue
	vk.GetDeviceQueue(q.handle, memory.family, 0, &handle)
	q.queue = handle

	fenceInfo := vk.FenceCreateInfo{SType: vk.StructureTypeFenceCreateInfo}
	if *q.fence, err = create("a fence", vk.CreateFence, q.handle, &fenceInfo); err != nil {
		return err
	}
	poolInfo := vk.CommandPoolCreateInfo{SType: vk.StructureTypeCommandPoolCreateInfo, QueueFamilyIndex: memory.family,
		Flags: vk.CommandPoolCreateFlags(vk.CommandPoolCreateResetCommandBufferBit)}
	if q.pool, err = create("a command pool", vk.CreateCommandPool, q.handle, &poolInfo); err != nil {
		return err
	}
	if q.transfers, err = q.newCommands(); err != nil {
		return err
	}
	q.staging, err = memory.allocate(onHost, stagingBytes)
	return err
}

// create makes an object, and frees vulkan-go's copy of its description. It returns a null handle on an error.
func create[Info interface{ Free() }, Handle any](what string, call func(vk.Device, Info, *vk.AllocationCallbacks, *Handle) vk.Result, device vk.Device, info Info) (null Handle, err error) {
	defer info.Free()
	var handle Handle
	if err := check("making "+what, call(device, info, nil, &handle)); err != nil {
		return null, err
	}
	return handle, nil
}

func (q *queue) close() {
	vk.DestroyCommandPool(q.handle, q.pool, nil)
	vk.DestroyFence(q.handle, *q.fence, nil)
}

func (q *queue) newCommands() (vk.CommandBuffer, error) {
	info := vk.CommandBufferAllocateInfo{SType: vk.StructureTypeCommandBufferAllocateInfo, CommandPool: q.pool, CommandBufferCount: 1}
	defer info.Free()
	commands := make([]vk.CommandBuffer, 1)
	err := check("making a command buffer", vk.AllocateCommandBuffers(q.handle, &info, commands))
	return commands[0], err
}

func beginCommands(commands vk.CommandBuffer) error {
	info := vk.CommandBufferBeginInfo{SType: vk.StructureTypeCommandBufferBeginInfo}
	defer info.Free()
	return check("recording commands", vk.BeginCommandBuffer(commands, &info))
}

func endCommands(commands vk.CommandBuffer) error {
	recordBarrier(commands, deviceWrites, hostUses)
	return check("recording commands", vk.EndCommandBuffer(commands))
}

// These are variables so that tests can lose a device.
var submitWork, awaitWork = submitCommands, waitForFence

// submit starts the waiting transfers, and then the commands if they are not nil. The queue must be idle.
func (q *queue) submit(commands vk.CommandBuffer) error {
	var transfers vk.CommandBuffer
	if q.transferring {
		transfers, q.transferring, q.staged = q.transfers, false, 0
		if err := endCommands(transfers); err != nil {
			return q.lose(err)
		}
	}
	if err := check("submitting work", submitWork(q.handle, q.queue, transfers, commands, q.fence)); err != nil {
		return q.lose(err)
	}
	q.submissions.Add(1)
	q.busy = true
	return nil
}

// lose ends the queue's use: after a failed submission, the contents of buffers are unknown.
func (q *queue) lose(cause error) error {
	if q.lost = cause; !errors.Is(cause, ErrDeviceLost) {
		q.lost = errors.Join(cause, ErrDeviceLost)
	}
	return q.lost
}

const (
	// pollTime is how long to poll before sleeping. Waking costs about as much as a small model's layer.
	pollTime = 2 * time.Millisecond
	// sleepTime is how long a cancellation may go unseen.
	sleepTime = 10 * time.Millisecond
)

// wait returns when the queue is idle. If ctx ends first, the submission goes on.
func (q *queue) wait(ctx context.Context) error {
	for start := time.Now(); q.busy && q.lost == nil; {
		timeout := sleepTime
		if q.polls && time.Since(start) < pollTime {
			timeout = 0
		}
		switch result := awaitWork(q.handle, q.fence, timeout); {
		case result == vk.Success:
			q.busy = false
		case result != vk.Timeout:
			return q.lose(check("running work", result))
		case ctx.Err() != nil:
			return ctx.Err()
		}
	}
	return q.lost
}

// flush completes the waiting transfers.
func (q *queue) flush() error {
	if q.transferring && q.lost == nil {
		if err := q.submit(nil); err != nil {
			return err
		}
	}
	return q.wait(context.Background())
}

// nextTransfer readies the transfers for a command, which follows everything before it.
func (q *queue) nextTransfer() error {
	if !q.transferring {
		if err := beginCommands(q.transfers); err != nil {
			return err
		}
		q.transferring = true
	}
	recordBarrier(q.transfers, deviceWrites, deviceUses)
	return nil
}

func (q *queue) zero(r region) error {
	if r.isMapped() {
		clear(r.mapped())
		return nil
	}
	err := q.nextTransfer()
	if err == nil {
		vk.CmdFillBuffer(q.transfers, r.chunk.buffer, vk.DeviceSize(r.offset), vk.DeviceSize(roundUp(r.bytes, 4)), 0)
	}
	return err
}

// copy fills the start of dst.
func (q *queue) copy(dst, src region) error {
	err := q.nextTransfer()
	if err == nil {
		recordCopy(q.transfers, dst, src)
	}
	return err
}

// stage returns room in the staging memory, for these bytes or as many as it holds.
func (q *queue) stage(bytes int) (region, error) {
	bytes = min(bytes, stagingBytes)
	if !q.transferring {
		q.staged = 0
	} else if q.staged+bytes > stagingBytes {
		if err := q.flush(); err != nil {
			return region{}, err
		}
	}
	room := q.staging.slice(q.staged, bytes)
	q.staged += roundUp(bytes, alignment)
	return room, nil
}

// copyGuarded copies from memory that may be a mapped file which has since been cut short.
func copyGuarded(dst, src []byte) error {
	return fault.Guard(func() error {
		copy(dst, src)
		return nil
	})
}

// upload fills the start of dst.
func (q *queue) upload(dst region, src []byte) error {
	q.uploaded.Add(int64(len(src)))
	if dst.isMapped() {
		return copyGuarded(dst.mapped(), src)
	}
	for done := 0; done < len(src); done += stagingBytes {
		room, err := q.stage(len(src) - done)
		if err != nil {
			return err
		}
		if err := copyGuarded(room.mapped(), src[done:]); err != nil {
			return err
		}
		if err := q.copy(dst.slice(done, room.bytes), room); err != nil {
			return err
		}
	}
	return nil
}

// download reads the start of src.
func (q *queue) download(dst []byte, src region) error {
	q.downloaded.Add(int64(len(dst)))
	if src.isMapped() {
		copy(dst, src.mapped())
		return nil
	}
	for done := 0; done < len(dst); done += stagingBytes {
		room, err := q.stage(len(dst) - done)
		if err != nil {
			return err
		}
		if err := q.copy(room, src.slice(done, room.bytes)); err != nil {
			return err
		}
		if err := q.flush(); err != nil {
			return err
		}
		copy(dst[done:], room.mapped())
	}
	return nil
}
