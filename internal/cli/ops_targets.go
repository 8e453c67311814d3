package cli

import (
	"errors"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/internal/device"
	"github.com/godwit/godwit/internal/kernel"
)

// An opsTarget is a kernel set of the CPU, or a device.
type opsTarget struct {
	name, description string
	isGPU             bool
	open              func() (compute.Backend, error)
}

func (b *opsBench) eachTarget(do func(opsTarget, compute.Backend) error) error {
	targets, err := b.targets()
	if err != nil {
		return err
	}
	for _, target := range targets {
		backend, err := target.open()
		if err != nil {
			return err
		}
		if err := errors.Join(do(target, backend), backend.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (b *opsBench) targets() ([]opsTarget, error) {
	name, err := device.ParseName(b.model.device)
	switch {
	case err != nil:
		return nil, usageError{err}
	case name.Driver == device.CPU:
		return b.cpuTargets(), nil
	case b.model.device == "" && b.mode != "perf":
		targets := b.cpuTargets()
		found, err := device.List()
		if err != nil {
			b.notef("[no device to test: %v]\n", err)
		}
		for _, f := range found {
			targets = append(targets, deviceTarget(f))
		}
		return targets, nil
	}
	found, err := device.Find(name)
	if err != nil && name.Driver == device.Auto {
		return b.cpuTargets(), nil
	}
	return []opsTarget{deviceTarget(found)}, err
}

func deviceTarget(f device.Found) opsTarget {
	return opsTarget{f.ID.String(), f.String(), true, f.Open}
}

// cpuTargets returns the kernel sets that GODWIT_ISA allows, or for perf the fastest of them.
func (b *opsBench) cpuTargets() (targets []opsTarget) {
	best, _ := kernel.Select() // opening a backend reports the error
	sets := cpu.KernelSets()
	if sets = sets[slices.Index(sets, best.Name):]; b.mode == "perf" {
		sets = sets[:1]
	}
	for _, set := range sets {
		open := func() (compute.Backend, error) { return cpu.NewWithKernels(b.model.threads, set) }
		targets = append(targets, opsTarget{name: "cpu:" + set, description: "cpu:" + set, open: open})
	}
	return targets
}
