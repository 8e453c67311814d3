package split

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/computetest"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/quant"
)

// A standIn is a CPU that plays a device: it declines some nodes, and counts its memory.
type standIn struct {
	compute.Backend
	declines        func(*compute.Tensor) bool
	taken, programs int
}

func (s *standIn) Supports(node *compute.Tensor) bool {
	return s.Backend.Supports(node) && (s.declines == nil || !s.declines(node))
}

func (s *standIn) Import(data []byte) (compute.Buffer, error) {
	s.taken += len(data)
	return s.Backend.Import(data)
}

func (s *standIn) Allocate(bytes int) (compute.Buffer, error) {
	s.taken += bytes
	return s.Backend.Allocate(bytes)
}

func (s *standIn) Compile(outputs ...*compute.Tensor) (compute.Program, error) {
	if _, _, err := compute.Schedule(s.Supports, outputs...); err != nil {
		return nil, err
	}
	s.programs++
	return s.Backend.Compile(outputs...)
}

func newPair(t *testing.T, declines func(*compute.Tensor) bool, place func(*compute.Tensor) Side) (b *Backend, device, host *standIn) {
	first, err1 := cpu.New(1)
	second, err2 := cpu.New(1)
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	device, host = &standIn{Backend: first, declines: declines}, &standIn{Backend: second}
	b = New(device, host, place)
	t.Cleanup(func() { _ = b.Close() })
	return b, device, host
}

func declining(ops ...compute.Op) func(*compute.Tensor) bool {
	return func(node *compute.Tensor) bool { return slices.Contains(ops, node.Op) }
}

func TestConformanceWhenTheDeviceDeclinesOps(t *testing.T) {
	for name, ops := range map[string][]compute.Op{
		"products":    {compute.OpMatMul, compute.OpAttention, compute.OpRotations},
		"between":     {compute.OpScale, compute.OpRows, compute.OpSoftmax, compute.OpSwiGLU, compute.OpAdd, compute.OpCopy},
		"some layers": nil,
	} {
		t.Run(name, func(t *testing.T) {
			place := func(v *compute.Tensor) Side { return Side(v.Bytes() / 4 % 3) }
			if ops != nil {
				place = nil
			}
			b, _, _ := newPair(t, declining(ops...), place)
			computetest.Run(t, b)
			if device, host := b.Nodes(); device < 100 || host < 100 {
				t.Errorf("%d nodes ran on the device and %d on the host", device, host)
			}
		})
	}
}

func byName(v *compute.Tensor) Side {
	return map[string]Side{"device": Device, "host": Host, "input": Either}[v.Name]
}

func imported(t *testing.T, b *Backend, g *compute.Graph, name string, values ...float32) *compute.Tensor {
	buffer, err := b.Import(compute.Bytes(values))
	if err != nil {
		t.Fatal(err)
	}
	return g.Variable(name, buffer, quant.F32, 1, compute.Dim(len(values)))
}

func TestAWeightTakesMemoryOnOneSideAndInputsReachBoth(t *testing.T) {
	b, device, host := newPair(t, nil, byName)
	g := &compute.Graph{}
	input, _ := b.Allocate(8)
	x := g.Variable("input", input, quant.F32, g.Symbol("n", 3), 2)
	y := x.Mul(imported(t, b, g, "device", 2, 3)).Scale(2).Add(imported(t, b, g, "host", 100)).Add(x)
	program, err := b.Compile(y)
	if err != nil {
		t.Fatal(err)
	}
	if device.taken != 8+8 || host.taken != 8+4+24 || device.programs != 1 || host.programs != 1 {
		t.Errorf("the device has %+v and the host %+v", device, host)
	}
	got := make([]float32, 4)
	run := func() error {
		return errors.Join(program.Run(t.Context(), 2), program.Read(y, 0, compute.Bytes(got)))
	}
	err = errors.Join(input.Grow(16), input.Write(0, compute.Bytes([]float32{1, 2, 3, 4})), run())
	if want := []float32{105, 114, 115, 128}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if program.Run(t.Context()) == nil || program.Run(t.Context(), 4) == nil || program.Read(x, 0, nil) == nil {
		t.Error("a wrong call was accepted")
	}
	ctx, sizes := t.Context(), []int{2}
	if allocations := testing.AllocsPerRun(10, func() { _ = program.Run(ctx, sizes...) }); allocations > 0 {
		t.Errorf("a run makes %v allocations", allocations)
	}
}

func TestAFusedOpIsComposedOnTheDevice(t *testing.T) {
	b, _, _ := newPair(t, declining(compute.OpSwiGLU), nil)
	g := &compute.Graph{}
	x := imported(t, b, g, "", 1, 2)
	if _, err := b.Compile(x.SwiGLU(x)); err != nil {
		t.Fatal(err)
	}
	if _, host := b.Nodes(); host != 0 {
		t.Errorf("%d nodes were left to the host", host)
	}
}

func TestACacheStaysOnOneSide(t *testing.T) {
	side := Device
	b, _, host := newPair(t, nil, func(*compute.Tensor) Side { return side })
	shape := compute.KVShape{Heads: 1, HeadDim: 2}
	pages, _ := b.Allocate(shape.PageBytes())
	zero, _ := b.Allocate(4)
	start := func() (*compute.Graph, compute.Cache, compute.Paging) {
		g := &compute.Graph{}
		first := g.Variable("", zero, quant.I32, 1)
		return g, g.Cache("", pages, 1, shape), compute.Paging{Positions: first, Tables: first, Pages: first}
	}
	g, cache, paging := start()
	kv := imported(t, b, g, "", 5, 7).Reshape(1, 1, 2)
	store, err := b.Compile(cache.Store(paging, kv, kv).Attend(paging, kv, 1, 64))
	if err != nil || store.Run(t.Context()) != nil || host.taken != 0 {
		t.Fatalf("%v; the host has %d bytes", err, host.taken)
	}

	side = Host
	g, cache, paging = start()
	out := cache.Attend(paging, imported(t, b, g, "", 0, 0).Scale(1).Reshape(1, 1, 2), 1, 64).Scale(2)
	program, err := b.Compile(out)
	if err != nil {
		t.Fatal(err)
	}
	got := make([]float32, 2)
	if err := errors.Join(program.Run(t.Context()), program.Read(out, 0, compute.Bytes(got))); err != nil || !(math.Hypot(float64(got[0]-10), float64(got[1]-14)) < 1e-5) { // the cache rounds
		t.Errorf("got %v, %v", got, err)
	}
	if host.taken >= shape.PageBytes() {
		t.Error("the cache was copied to the host")
	}
}

func TestCompileFailsCleanly(t *testing.T) {
	b, _, _ := newPair(t, nil, nil)
	other, _, _ := newPair(t, nil, nil)
	g := &compute.Graph{}
	if _, err := b.Compile(imported(t, other, g, "w", 1).Scale(2)); err == nil || !strings.Contains(err.Error(), "another backend") {
		t.Errorf("a foreign buffer gave %v", err)
	}
	y := imported(t, b, g, "w", 1).Scale(2)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	stop := b.Watch(cancelled)
	if _, err := b.Compile(y); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled upload gave %v", err)
	}
	stop()
	if _, err := b.Compile(y); err != nil {
		t.Errorf("after the watch: %v", err)
	}
}
