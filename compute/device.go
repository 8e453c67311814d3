package compute

import (
	"maps"
	"slices"
	"sync"
)

// A Driver finds and opens one family of devices. Its package calls [Register] when it is imported,
// as a database/sql driver does.
type Driver interface {
	// Devices lists the usable devices, without opening any. If there is none, the error says why.
	Devices() ([]Device, error)
	// Open returns a backend on the device with this index in Devices.
	Open(index int) (Backend, error)
}

// A Prober is a [Driver] that can rule hardware out without loading anything.
type Prober interface {
	// Probe returns why there is certainly no discrete or integrated device, or nil if there may be one.
	Probe() error
}

// A Device is something that a [Driver] can open.
type Device struct {
	Name string
	Kind DeviceKind
	// Memory is how many bytes are free for buffers.
	Memory int64
}

// A DeviceKind says what a device is made of.
type DeviceKind string

// The kinds of device.
const (
	Discrete   DeviceKind = "discrete"   // a GPU with memory of its own
	Integrated DeviceKind = "integrated" // a GPU that shares the CPU's memory
	Software   DeviceKind = "software"   // a driver that runs on the CPU
)

// Counters are the work that a backend has given its device since it was opened.
type Counters struct {
	Dispatches  int64
	Submissions int64
	Uploaded    int64 // bytes
	Downloaded  int64 // bytes
}

// A Counter is a [Backend] that counts its work. Counters is safe to call while programs run.
type Counter interface {
	Counters() Counters
}

var (
	driversLock sync.Mutex
	drivers     = map[string]Driver{}
)

// Register makes a driver known by a name such as "vulkan", in place of any that had the name.
// A nil driver removes it.
func Register(name string, driver Driver) {
	driversLock.Lock()
	defer driversLock.Unlock()
	if drivers[name] = driver; driver == nil {
		delete(drivers, name)
	}
}

// Drivers returns the names of the registered drivers, sorted.
func Drivers() []string {
	driversLock.Lock()
	defer driversLock.Unlock()
	return slices.Sorted(maps.Keys(drivers))
}

// LookupDriver returns the driver with a name, or nil.
func LookupDriver(name string) Driver {
	driversLock.Lock()
	defer driversLock.Unlock()
	return drivers[name]
}
