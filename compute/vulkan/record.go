//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"context"
	"unsafe"

	vk "github.com/vulkan-go/vulkan"
)

// parameterBytes is the room for each dispatch's parameters.
const parameterBytes = 512

// A recording is a program's commands for one bucket. Replaying it needs no call but the submissions.
type recording struct {
	submissions []submission
	parameters  region
	descriptors vk.DescriptorPool
	lastRun     int
}

type submission struct {
	commands   vk.CommandBuffer
	dispatches int
}

func (r *recording) free(b *Backend) {
	for _, s := range r.submissions {
		vk.FreeCommandBuffers(b.queue.handle, b.queue.pool, 1, []vk.CommandBuffer{s.commands})
	}
	vk.DestroyDescriptorPool(b.queue.handle, r.descriptors, nil)
	b.discard(&r.parameters)
}

// A recorder fills a recording.
type recorder struct {
	*recording
	backend *Backend
	set     vk.DescriptorSet
	work    int // in the last submission
}

func (p *program) record(ctx context.Context, waves []wave) (*recording, error) {
	r := recorder{recording: &recording{}, backend: p.backend}
	if len(waves) == 0 {
		return r.recording, nil
	}
	if err := r.recordAll(ctx, waves, p.sizes); err != nil {
		r.free(p.backend)
		return nil, err
	}
	return r.recording, nil
}

func (r *recorder) recordAll(ctx context.Context, waves []wave, sizes region) error {
	if err := r.bindParameters(waves, sizes); err != nil {
		return err
	}
	if err := r.startSubmission(); err != nil {
		return err
	}
	offset := 0
	for i, w := range waves {
		if i > 0 {
			recordBarrier(r.current().commands, shaderWrites, shaderUses)
		}
		for _, d := range w {
			if err := ctx.Err(); err != nil { // compiling takes a while
				return err
			}
			if err := r.recordDispatch(d, offset); err != nil {
				return err
			}
			offset += parameterBytes
		}
	}
	return endCommands(r.current().commands)
}

// bindParameters puts every dispatch's parameters on the device, and makes the one descriptor set.
func (r *recorder) bindParameters(waves []wave, sizes region) (err error) {
	var all []byte
	for _, w := range waves {
		for _, d := range w {
			all = append(append(all, d.parameters...), make([]byte, parameterBytes-len(d.parameters))...)
		}
	}
	if r.parameters, err = r.backend.uploaded(all); err != nil {
		return err
	}
	device := r.backend.queue.handle
	if r.descriptors, err = create("a descriptor pool", vk.CreateDescriptorPool, device, &vk.DescriptorPoolCreateInfo{
		SType: vk.StructureTypeDescriptorPoolCreateInfo, MaxSets: 1, PoolSizeCount: 2, PPoolSizes: []vk.DescriptorPoolSize{
			{Type: vk.DescriptorTypeUniformBufferDynamic, DescriptorCount: 1}, {Type: vk.DescriptorTypeUniformBuffer, DescriptorCount: 1},
		},
	}); err != nil {
		return err
	}
	info := vk.DescriptorSetAllocateInfo{SType: vk.StructureTypeDescriptorSetAllocateInfo, DescriptorPool: r.descriptors,
		DescriptorSetCount: 1, PSetLayouts: []vk.DescriptorSetLayout{r.backend.pipelines.setLayout}}
	defer info.Free()
	var set vk.DescriptorSet
	if err := check("making a descriptor set", vk.AllocateDescriptorSets(device, &info, &set)); err != nil {
		return err
	}
	r.set = set
	bindUniform(device, set, parametersBinding, vk.DescriptorTypeUniformBufferDynamic, r.parameters, parameterBytes)
	bindUniform(device, set, sizesBinding, vk.DescriptorTypeUniformBuffer, sizes, sizes.bytes)
	return nil
}

func (r *recorder) current() *submission { return &r.submissions[len(r.submissions)-1] }

func (r *recorder) startSubmission() error {
	if len(r.submissions) > 0 {
		if err := endCommands(r.current().commands); err != nil {
			return err
		}
	}
	commands, err := r.backend.queue.newCommands()
	if err != nil {
		return err
	}
	r.submissions, r.work = append(r.submissions, submission{commands: commands}), 0
	if err := beginCommands(commands); err != nil {
		return err
	}
	recordBarrier(commands, deviceWrites, deviceUses)
	return nil
}

// recordDispatch cuts a dispatch into slices if it has too many workgroups, or too much work for one submission.
func (r *recorder) recordDispatch(d dispatch, offset int) error {
	pipeline, err := r.backend.pipelines.get(d.kernel)
	if err != nil {
		return err
	}
	layout, limit := r.backend.pipelines.layout, r.backend.submissionWork
	slice := min(r.backend.maxGroups, max(1, limit/d.groupWork))
	for first := 0; first < d.groups; first += slice {
		groups := min(slice, d.groups-first)
		if r.work > 0 && r.work+groups*d.groupWork > limit {
			if err := r.startSubmission(); err != nil {
				return err
			}
		}
		s, firstGroup := r.current(), uint32(first)
		vk.CmdBindPipeline(s.commands, vk.PipelineBindPointCompute, pipeline)
		vk.CmdBindDescriptorSets(s.commands, vk.PipelineBindPointCompute, layout, 0, 1, []vk.DescriptorSet{r.set}, 1, []uint32{uint32(offset)})
		vk.CmdPushConstants(s.commands, layout, computeStage, 0, 4, unsafe.Pointer(&firstGroup))
		vk.CmdDispatch(s.commands, uint32(groups), 1, 1)
		s.dispatches++
		r.work += groups * d.groupWork
	}
	return nil
}
