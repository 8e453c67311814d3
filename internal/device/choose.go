// Package device chooses what a model runs on, and how much of the model goes there.
package device

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/godwit/godwit/compute"
)

// The names that are no driver's.
const (
	Auto = "auto"
	CPU  = "cpu"
)

// ErrName is wrapped by the error for a name that no build could open.
var ErrName = errors.New("unknown device")

// missingDrivers says, for each driver that there is, what to do when it is not registered.
var missingDrivers = map[string]string{
	"vulkan": "this program was built without Vulkan, which needs cgo, an import of compute/vulkan, and on macOS the build tag vulkan",
}

// A Name is what a user asks for: auto, cpu, a driver's best device, or one of its devices.
type Name struct {
	Driver string
	Index  int // -1 for the best
}

// ParseName reads a name such as "vulkan:1", in any case. The empty name is auto.
func ParseName(text string) (Name, error) {
	driver, number, numbered := strings.Cut(strings.ToLower(cmp.Or(text, Auto)), ":")
	index, err := strconv.ParseUint(number, 10, 16)
	isDriver := missingDrivers[driver] != "" || compute.LookupDriver(driver) != nil
	switch {
	case !numbered && (isDriver || driver == Auto || driver == CPU):
		return Name{driver, -1}, nil
	case isDriver && err == nil:
		return Name{driver, int(index)}, nil
	}
	return Name{}, fmt.Errorf("%w %q (known: auto, cpu, vulkan, vulkan:N)", ErrName, text)
}

func (n Name) String() string {
	if n.Index < 0 {
		return n.Driver
	}
	return fmt.Sprintf("%s:%d", n.Driver, n.Index)
}

// A Found is a driver's device.
type Found struct {
	ID Name
	compute.Device
}

func (f Found) String() string { return fmt.Sprintf("%s (%s, %s)", f.ID, f.Name, f.Kind) }

// Open returns a backend on the device.
func (f Found) Open() (compute.Backend, error) {
	backend, err := compute.LookupDriver(f.ID.Driver).Open(f.ID.Index)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", f, err)
	}
	return backend, nil
}

// List returns every driver's devices. The error tells of the drivers that have none.
func List() ([]Found, error) { return listAll(false) }

func listAll(probe bool) (all []Found, err error) {
	if len(compute.Drivers()) == 0 {
		return nil, errors.New(missingDrivers["vulkan"])
	}
	for _, driver := range compute.Drivers() {
		found, listErr := list(driver, probe)
		if all = append(all, found...); listErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", driver, listErr))
		}
	}
	return all, err
}

func list(name string, probe bool) (found []Found, err error) {
	driver := compute.LookupDriver(name)
	if driver == nil {
		return nil, errors.New(missingDrivers[name])
	}
	if prober, ok := driver.(compute.Prober); ok && probe {
		if err := prober.Probe(); err != nil {
			return nil, err
		}
	}
	devices, err := driver.Devices()
	if len(devices) == 0 {
		return nil, cmp.Or(err, errors.New("the driver has no device"))
	}
	for i, d := range devices {
		found = append(found, Found{Name{name, i}, d})
	}
	return found, nil
}

var kindRanks = map[compute.DeviceKind]int{compute.Discrete: 2, compute.Integrated: 1}

// best prefers a discrete GPU to an integrated one, then more free memory, then the first.
func best(found []Found) Found {
	return slices.MaxFunc(found, func(a, b Found) int {
		return cmp.Or(cmp.Compare(kindRanks[a.Kind], kindRanks[b.Kind]), cmp.Compare(a.Memory, b.Memory))
	})
}

// Find returns the device that a name other than cpu stands for. For auto, an error is why there is no GPU.
func Find(name Name) (Found, error) {
	if name.Driver == Auto {
		return findGPU()
	}
	found, err := list(name.Driver, false)
	switch {
	case err != nil:
	case name.Index < 0:
		return best(found), nil
	case name.Index < len(found):
		return found[name.Index], nil
	default:
		err = fmt.Errorf("the devices are %v", found)
	}
	return Found{}, fmt.Errorf("device %s is not available: %w", name, err)
}

func findGPU() (Found, error) {
	found, err := listAll(true)
	if len(found) == 0 {
		return Found{}, err
	}
	if gpu := best(found); kindRanks[gpu.Kind] > 0 {
		return gpu, nil
	}
	return Found{}, fmt.Errorf("%s is no GPU, and would be slower", best(found))
}
