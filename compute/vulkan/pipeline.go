//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"embed"
	"unsafe"

	vk "github.com/vulkan-go/vulkan"
)

//go:embed shaders/*.spv
var shaders embed.FS

// A kernel is a shader with its specialization constants, by id. The first is its number of threads.
type kernel struct {
	shader    string
	constants [10]int
}

// The shaders that use matrix units.
const (
	cooperativeMatmul    = "matmul_cooperative"
	cooperativeAttention = "attention_cooperative"
)

// The bindings of every shader.
const (
	parametersBinding = 0 // the dispatch's own, at a dynamic offset
	sizesBinding      = 1
)

// pipelines compiles each kernel when it is first needed.
type pipelines struct {
	handle    vk.Device
	setLayout vk.DescriptorSetLayout
	layout    vk.PipelineLayout
	cache     diskCache
	modules   map[string]vk.ShaderModule
	compiled  map[kernel]vk.Pipeline
}

const computeStage = vk.ShaderStageFlags(vk.ShaderStageComputeBit)

func (p *pipelines) open(handle vk.Device, d *device) (err error) {
	p.handle, p.modules, p.compiled = handle, map[string]vk.ShaderModule{}, map[kernel]vk.Pipeline{}
	if p.setLayout, err = create("a descriptor layout", vk.CreateDescriptorSetLayout, handle, &vk.DescriptorSetLayoutCreateInfo{
		SType: vk.StructureTypeDescriptorSetLayoutCreateInfo, BindingCount: 2, PBindings: []vk.DescriptorSetLayoutBinding{
			{Binding: parametersBinding, DescriptorType: vk.DescriptorTypeUniformBufferDynamic, DescriptorCount: 1, StageFlags: computeStage},
			{Binding: sizesBinding, DescriptorType: vk.DescriptorTypeUniformBuffer, DescriptorCount: 1, StageFlags: computeStage},
		},
	}); err != nil {
		return err
	}
	if p.layout, err = create("a pipeline layout", vk.CreatePipelineLayout, handle, &vk.PipelineLayoutCreateInfo{
		SType: vk.StructureTypePipelineLayoutCreateInfo, SetLayoutCount: 1, PSetLayouts: []vk.DescriptorSetLayout{p.setLayout},
		PushConstantRangeCount: 1, PPushConstantRanges: []vk.PushConstantRange{{StageFlags: computeStage, Size: 4}},
	}); err != nil {
		return err
	}
	return p.cache.open(handle, d.cacheName)
}

func (p *pipelines) close() {
	p.cache.close(p.handle)
	for _, pipeline := range p.compiled {
		vk.DestroyPipeline(p.handle, pipeline, nil)
	}
	for _, module := range p.modules {
		vk.DestroyShaderModule(p.handle, module, nil)
	}
	vk.DestroyPipelineLayout(p.handle, p.layout, nil)
	vk.DestroyDescriptorSetLayout(p.handle, p.setLayout, nil)
}

func (p *pipelines) get(k kernel) (vk.Pipeline, error) {
	if pipeline, ok := p.compiled[k]; ok {
		return pipeline, nil
	}
	module, err := p.module(k.shader)
	if err != nil {
		return vk.NullPipeline, err
	}
	var flags uint32
	if k.shader == cooperativeMatmul || k.shader == cooperativeAttention {
		const requireFullSubgroups = 2
		flags = requireFullSubgroups
	}
	constants := make([]uint32, len(k.constants))
	for id, value := range k.constants {
		constants[id] = uint32(value)
	}
	pipeline, result := createPipeline(p.handle, p.cache.handle, p.layout, module, flags, constants)
	if err := check("compiling the shader "+k.shader, result); err != nil {
		return vk.NullPipeline, err
	}
	p.compiled[k] = pipeline
	return pipeline, nil
}

func (p *pipelines) module(name string) (vk.ShaderModule, error) {
	if module, ok := p.modules[name]; ok {
		return module, nil
	}
	code, err := shaders.ReadFile("shaders/" + name + ".spv")
	if err != nil {
		return vk.NullShaderModule, err
	}
	module, err := create("the shader "+name, vk.CreateShaderModule, p.handle, &vk.ShaderModuleCreateInfo{
		SType: vk.StructureTypeShaderModuleCreateInfo, CodeSize: uint(len(code)),
		PCode: unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(code))), len(code)/4),
	})
	if err == nil {
		p.modules[name] = module
	}
	return module, err
}
