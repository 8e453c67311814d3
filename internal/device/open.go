package device

import (
	"context"
	"errors"
	"fmt"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/compute/split"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
)

// AsManyAsFit is the [Request.Layers] that leaves the number to the device's memory.
const AsManyAsFit = -1

// A Request is what a user asks of a model's device.
type Request struct {
	Name                          string
	Layers                        int
	Threads, Context, PrefixBytes int
	Batch                         func(width int) int
}

// A Placement is a backend, and how a model lies on it.
type Placement struct {
	Backend     compute.Backend
	Description string
	// Reason is why auto chose the CPU, or why only some layers are on the device.
	Reason   string
	FellBack bool           // from a GPU that auto found
	Layers   int            // on the device
	Split    *split.Backend // nil on the CPU
}

// Place opens the backend for a model, and calls bind to compile the model on it. If the device was
// left to auto and fails, bind is called again with the CPU.
func Place(ctx context.Context, file *gguf.File, r Request, bind func(compute.Backend) error) (*Placement, error) {
	name, err := ParseName(r.Name)
	switch {
	case err != nil:
		return nil, err
	case r.Layers < AsManyAsFit:
		return nil, fmt.Errorf("the number of GPU layers is %d; it can't be negative", r.Layers)
	case name.Driver == CPU && r.Layers > 0:
		return nil, fmt.Errorf("%d GPU layers were asked for, on the device cpu", r.Layers)
	case name.Driver == CPU || name.Driver == Auto && r.Layers == 0:
		return placeOnCPU(r, Placement{}, bind)
	}
	found, err := Find(name)
	mayFallBack := name.Driver == Auto && r.Layers == AsManyAsFit
	switch {
	case err != nil && mayFallBack:
		return placeOnCPU(r, Placement{Reason: err.Error()}, bind)
	case err != nil && name.Driver == Auto:
		return nil, fmt.Errorf("%d GPU layers were asked for, and there is no GPU: %w", r.Layers, err)
	case err != nil:
		return nil, err
	case r.Layers == 0:
		return placeOnCPU(r, Placement{}, bind)
	}
	p, err := placeOn(ctx, found, file, r, bind)
	if err != nil && mayFallBack && ctx.Err() == nil {
		return placeOnCPU(r, Placement{Reason: err.Error(), FellBack: true}, bind)
	}
	return p, err
}

func placeOnCPU(r Request, p Placement, bind func(compute.Backend) error) (*Placement, error) {
	host, err := cpu.New(r.Threads)
	if err != nil {
		return nil, err
	}
	p.Backend, p.Description = host, host.String()
	return p.bound(bind)
}

func (p *Placement) bound(bind func(compute.Backend) error) (*Placement, error) {
	if err := bind(p.Backend); err != nil {
		return nil, errors.Join(err, p.Backend.Close())
	}
	return p, nil
}

func placeOn(ctx context.Context, found Found, file *gguf.File, r Request, bind func(compute.Backend) error) (*Placement, error) {
	host, err := cpu.New(r.Threads)
	if err != nil {
		return nil, err
	}
	p, err := divide(ctx, found, host, file, r)
	if err != nil {
		return nil, errors.Join(err, host.Close())
	}
	defer p.Split.Watch(ctx)()
	if p, err = p.bound(bind); err != nil {
		return nil, fmt.Errorf("on %s: %w", found, err)
	}
	return p, nil
}

// divide settles how many layers go to the device, and opens it.
func divide(ctx context.Context, found Found, host *cpu.Backend, file *gguf.File, r Request) (*Placement, error) {
	network, err := models.Load(ctx, file, host) // for its sizes; the CPU copies nothing
	if err != nil {
		return nil, err
	}
	layout := newLayout(file, network.Spec(), r)
	all := len(layout.bytes)
	p := &Placement{Description: found.String(), Layers: min(r.Layers, all)}
	if r.Layers == AsManyAsFit {
		if p.Layers = layout.fit(found.Memory); p.Layers < all {
			p.Reason = fmt.Sprintf("%s has %d MiB free, which holds %d of the %d layers with their cache", found, found.Memory>>20, p.Layers, all)
		}
		if p.Layers == 0 {
			return nil, errors.New(p.Reason)
		}
	}
	if p.Layers < all {
		p.Description = fmt.Sprintf("%s for %d of %d layers, and %s", found, p.Layers, all, host)
	}
	device, err := found.Open()
	if err != nil {
		return nil, err
	}
	p.Split = split.New(device, host, layout.placing(p.Layers))
	p.Backend = p.Split
	return p, nil
}
