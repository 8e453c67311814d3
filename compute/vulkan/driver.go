//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"

	vk "github.com/vulkan-go/vulkan"

	"github.com/godwit/godwit/compute"
)

func init() { compute.Register("vulkan", driver{}) }

type driver struct{}

// Probe rules out a GPU without loading any driver, which takes a tenth of a second or more.
func (driver) Probe() error {
	if runtime.GOOS != "linux" {
		return nil
	}
	for _, pattern := range []string{"/dev/dri/renderD*", "/dev/nvidia*", "/dev/dxg", "/dev/kgsl*", "/dev/mali*"} {
		if nodes, _ := filepath.Glob(pattern); len(nodes) > 0 {
			return nil
		}
	}
	return errors.New("there is no GPU device node in /dev")
}

func (driver) Devices() ([]compute.Device, error) {
	usable, err := usableDevices()
	var devices []compute.Device
	for _, d := range usable {
		devices = append(devices, compute.Device{Name: d.name, Kind: d.kind, Memory: d.freeMemory()})
	}
	return devices, err
}

func (driver) Open(index int) (compute.Backend, error) {
	b, err := New(index)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// usableDevices returns at least one device, or the reason for each that there is. The process has
// one instance, which it keeps: vulkan-go's functions are global.
var usableDevices = sync.OnceValues(func() (usable []*device, err error) {
	instance, err := newInstance()
	if err != nil {
		return nil, err
	}
	var count uint32
	vk.EnumeratePhysicalDevices(instance, &count, nil)
	if count == 0 {
		return nil, errors.New("no Vulkan driver has a device")
	}
	all := make([]vk.PhysicalDevice, count)
	if err := check("listing Vulkan devices", vk.EnumeratePhysicalDevices(instance, &count, all)); err != nil {
		return nil, err
	}
	var reasons []error
	for _, physical := range all[:count] {
		if d, err := describe(physical); err != nil {
			reasons = append(reasons, fmt.Errorf("%s: %w", d.name, err))
		} else {
			usable = append(usable, d)
		}
	}
	if len(usable) == 0 {
		return nil, errors.Join(reasons...)
	}
	return usable, nil
})

func newInstance() (instance vk.Instance, err error) {
	if err := loadLibrary(); err != nil {
		return nil, err
	}
	info := vk.InstanceCreateInfo{
		SType:            vk.StructureTypeInstanceCreateInfo,
		PApplicationInfo: &vk.ApplicationInfo{SType: vk.StructureTypeApplicationInfo, PEngineName: "godwit\x00", PApplicationName: "\x00", ApiVersion: vk.MakeVersion(1, 3, 0)},
	}
	defer info.Free()
	if portable := "VK_KHR_portability_enumeration"; extensionsOf(nil)[portable] { // or MoltenVK is not listed
		const enumeratePortability = 1
		info.Flags, info.EnabledExtensionCount, info.PpEnabledExtensionNames = enumeratePortability, 1, []string{portable + "\x00"}
	}
	result := vk.CreateInstance(&info, nil, &instance)
	if result == vk.ErrorIncompatibleDriver {
		return nil, errors.New("no Vulkan driver is installed")
	}
	if err := check("starting Vulkan", result); err != nil {
		return nil, err
	}
	return instance, bindInstance(instance)
}
