package godwit

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/internal/device"
)

// Device sets what the model runs on: "auto", "cpu", "vulkan" for its best device, or an ID from
// [Devices] such as "vulkan:1". A program has Vulkan only if it imports the driver:
//
//	import _ "github.com/godwit/godwit/compute/vulkan"
//
// The default, "auto", takes a discrete GPU, else an integrated one, and never a software driver. If
// there is none, or it fails while the model opens, auto takes the CPU and [Info.DeviceReason] says
// why. With any other name that is an error.
func Device(name string) OpenOption { return func(s *openSettings) { s.device = name } }

// GPULayers sets how many of the model's first layers run on the GPU; the rest run on the CPU. The
// embedding and the head count as one more layer, the last. The default, -1, is as many as fit with
// room for activations and for a cache of [ContextLength] tokens, or of 8192 if that is not set.
func GPULayers(n int) OpenOption { return func(s *openSettings) { s.gpuLayers = n } }

func (s *openSettings) deviceRequest() device.Request {
	return device.Request{Name: s.device, Layers: s.gpuLayers, Threads: s.threads, Context: s.context, PrefixBytes: s.prefixBytes, Batch: s.batchFor}
}

func (m *Model) notePlacement(p *device.Placement) {
	m.split = p.Split
	m.info.Device, m.info.DeviceReason, m.info.GPULayers, m.info.GPUFailed = p.Description, p.Reason, p.Layers, p.FellBack
}

// DeviceInfo describes something that a model can run on.
type DeviceInfo struct {
	ID     string `json:"id"` // for [Device]
	Name   string `json:"name"`
	Kind   string `json:"kind"`             // "cpu", "discrete", "integrated" or "software"
	Memory int64  `json:"memory,omitempty"` // free bytes; 0 for the CPU
}

// A DeviceList is what this machine has.
type DeviceList struct {
	Devices []DeviceInfo `json:"devices"` // the CPU first
	// Auto is the ID that "auto" tries, and Reason is why, if it is the CPU.
	Auto   string `json:"auto"`
	Reason string `json:"reason,omitempty"`
}

// Devices lists the CPU and the devices of every imported driver. Of the options, only [Threads] counts.
func Devices(options ...OpenOption) (DeviceList, error) {
	host, err := cpu.New(newOpenSettings(options).threads)
	if err != nil {
		return DeviceList{}, err
	}
	list := DeviceList{Devices: []DeviceInfo{{ID: device.CPU, Name: host.String(), Kind: device.CPU}}, Auto: device.CPU}
	found, _ := device.List() // why there is none goes in Reason
	for _, f := range found {
		list.Devices = append(list.Devices, DeviceInfo{f.ID.String(), f.Name, string(f.Kind), f.Memory})
	}
	if gpu, err := device.Find(device.Name{Driver: device.Auto}); err != nil {
		list.Reason = err.Error()
	} else {
		list.Auto = gpu.ID.String()
	}
	return list, host.Close()
}

// DeviceUse is what a model has asked of its GPU so far. On the CPU it is all zeros.
type DeviceUse struct {
	compute.Counters
	// DeviceOps and CPUOps count the nodes of the model's graphs that run on each side.
	DeviceOps, CPUOps int
}

// DeviceUse returns the totals since the model was opened. It may be called at any time.
func (m *Model) DeviceUse() (use DeviceUse) {
	if m.split != nil {
		use.Counters = m.split.Counters()
		use.DeviceOps, use.CPUOps = m.split.Nodes()
	}
	return use
}
