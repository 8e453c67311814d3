//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	vk "github.com/vulkan-go/vulkan"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// replace sets a variable for the rest of a test.
func replace[T any](t testing.TB, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

// stopWaiting calls event during the next wait, which times out as if the device were still busy.
func stopWaiting(t testing.TB, event func()) {
	replace(t, &awaitWork, func(vk.Device, *vk.Fence, time.Duration) vk.Result {
		awaitWork = waitForFence
		event()
		return vk.Timeout
	})
}

func TestBuffersKeepTheirContents(t *testing.T) {
	b := newBackend(t)
	for _, size := range []int{7, largestInput + 1, stagingBytes + 3} {
		buffer, want := must(b.Allocate(size)), make([]byte, 2*size+largestInput)
		for i := 2; i < size; i++ {
			want[i] = byte(i % 251)
		}
		noError(t, buffer.Write(2, want[2:size]), buffer.Grow(size+9), buffer.Grow(len(want)))
		moved := b.Counters()
		noError(t, compute.Move(buffer, size+1, 1, size-1))
		if copy(want[size+1:], want[1:size]); b.Counters() != moved {
			t.Error("a move crossed the bus")
		}
		got := make([]byte, len(want))
		if noError(t, buffer.Read(0, got)); !bytes.Equal(got, want) {
			t.Errorf("a buffer of %d bytes lost its contents", size)
		}
		wantError(t, buffer.Write(len(want), []byte{1}), "outside a buffer")
		wantError(t, compute.Move(buffer, 1, 0, 2), "overlap")
		noError(t, buffer.Free(), buffer.Free())
		wantError(t, buffer.Read(0, got[:1]), "freed")
	}
	wantError(t, must(b.Import([]byte{1})).Write(0, []byte{2}), "read-only")
}

func TestAProgramFollowsItsBuffers(t *testing.T) {
	b, g, ctx := newBackend(t), &compute.Graph{}, t.Context()
	buffer, got := must(b.Allocate(4)), []float32{0}
	out := g.Variable("x", buffer, quant.F32, g.Symbol("n", 2)).Scale(2)
	p := must(b.Compile(out))
	wantError(t, p.Run(ctx, 2), "outside a buffer of 4")
	wantError(t, p.Run(ctx, 3), "outside 0 to 2")
	noError(t, p.Run(ctx, 1), buffer.Grow(1<<20), buffer.Write(0, compute.Bytes([]float32{21})), p.Run(ctx, 1), p.Read(out, 0, compute.Bytes(got)))
	if got[0] != 42 {
		t.Errorf("after Grow: got %v", got)
	}
	noError(t, buffer.Free())
	wantError(t, p.Run(ctx, 1), "freed")
	_, err := b.Compile(floats(newCPU(t), &compute.Graph{}, got, 1))
	wantError(t, err, "another backend")
	noError(t, b.Close(), p.Close())
	wantError(t, p.Run(ctx, 1), "closed")
}

func TestRecordingsAreBounded(t *testing.T) {
	b, g := newBackend(t), &compute.Graph{}
	p := must(b.Compile(floats(b, g, make([]float32, 512), g.Symbol("i", 8), g.Symbol("j", 8), g.Symbol("k", 8)).Scale(2))).(*program)
	for i := range maxRecordings + 5 {
		noError(t, p.Run(t.Context(), 1, 1, 1), p.Run(t.Context(), 1+i%8, 1+i/8%8, 1+i/64))
	}
	if len(p.recordings) != maxRecordings || p.recordings[bucket{1, 1, 1}] == nil || p.recordings[bucket{2, 1, 1}] != nil {
		t.Errorf("%d recordings are kept, or the wrong ones", len(p.recordings))
	}
}

func TestABadIndexFailsTheRunAndWritesNothing(t *testing.T) {
	b, shape := newBackend(t), compute.KVShape{Heads: 1, HeadDim: 16}
	pages := must(b.Allocate(3 * shape.PageBytes())) // of which the cache has one
	ones := slices.Repeat([]float32{1}, 16*16)
	for _, c := range []struct {
		position, table, page int32
		want                  string
	}{
		{64, 0, 0, "position 64 is outside"}, {-1, 0, 0, "position -1 is outside"}, {math.MaxInt32, 0, 0, "is outside its page table"},
		{0, 1, 0, "position 0 is outside"}, {64, -1, 0, "position 64 is outside"}, {0, 0, 1, "page 1 is outside"}, {0, 0, -1, "page -1 is outside"},
	} {
		g := &compute.Graph{}
		cache, paging := g.Cache("c", pages, 1, shape), compute.Paging{Positions: ints(b, g, c.position), Tables: ints(b, g, c.table), Pages: ints(b, g, c.page)}
		x := floats(b, g, ones, 1, 1, 16)
		projected := func() *compute.Tensor { return x.Reshape(1, 16).MatMul(floats(b, g, ones, 16, 16)).Reshape(1, 1, 16) }
		for _, out := range []*compute.Tensor{
			cache.Store(paging, x, x).Stored(), cache.Store(paging, projected(), projected()).Stored(), cache.Attend(paging, x, 1, 64), cache.Keys(paging, 64),
		} {
			wantError(t, must(b.Compile(out)).Run(t.Context()), c.want)
		}
	}
	contents := make([]byte, 3*shape.PageBytes())
	if noError(t, pages.Read(0, contents)); slices.Max(contents) != 0 {
		t.Error("the cache's buffer was written")
	}

	g, indices := &compute.Graph{}, must(b.Allocate(4))
	p := must(b.Compile(floats(b, g, ones, 2, 3).Rows(g.Variable("i", indices, quant.I32, 1))))
	for _, index := range []int32{2, -1} {
		wantError(t, errors.Join(indices.Write(0, compute.Bytes([]int32{index})), p.Run(t.Context())), fmt.Sprintf("index %d is outside", index))
	}
	noError(t, indices.Write(0, make([]byte, 4)), p.Run(t.Context()))
}

// A sequence's NaN must not reach its neighbour in a tile of queries.
func TestSequencesInOnePassStayApart(t *testing.T) {
	const each, dim = 20, 16
	b, g, shape := newBackend(t), &compute.Graph{}, compute.KVShape{Heads: 1, HeadDim: dim}
	var positions, tables []int32
	for i := range int32(2 * each) {
		positions, tables = append(positions, i%each), append(tables, i/each)
	}
	paging := compute.Paging{Positions: ints(b, g, positions...), Tables: ints(b, g, tables...), Pages: ints(b, g, 0, 1)}
	ones := slices.Repeat([]float32{1}, each*dim)
	x := floats(b, g, slices.Concat(slices.Repeat([]float32{float32(math.NaN())}, each*dim), ones), 2*each, 1, dim)
	got := result(t, b, g.Cache("c", must(b.Allocate(2*shape.PageBytes())), 2, shape).Store(paging, x, x).Attend(paging, x, 1, 64), 2*each*dim)
	if wantClose(t, got[each*dim:], ones, 1e-12); !math.IsNaN(float64(got[0])) {
		t.Errorf("NaN became %v", got[0])
	}
}

func TestATensorOverTheBufferLimitRuns(t *testing.T) {
	const rows, depth = 8200, 4096 // 128.1 MiB
	b, g, weights := newBackend(t), &compute.Graph{}, make([]float32, rows*depth)
	want := make([]float32, rows)
	for row := range want {
		want[row], weights[row*depth+row%depth] = float32(row), float32(row)
	}
	w := floats(b, g, weights, rows, depth)
	wantClose(t, result(t, b, floats(b, g, slices.Repeat([]float32{1}, depth), 1, depth).MatMul(w), rows), want, 0)
	wantClose(t, result(t, b, w.Rows(ints(b, g, rows-1)), depth), weights[(rows-1)*depth:], 0)

	// Past the largest allocation, the op is left to the CPU.
	if b.maxBytes = 128 << 20; b.Supports(w.Rows(ints(b, g, 0))) {
		t.Error("a tensor over the largest allocation is supported")
	}
}

// Large products take other tiles.
func TestLargeTiles(t *testing.T) {
	const rows, depth, tokens = 8200, 32, 130
	b, host := newBackend(t), newCPU(t)
	product := func(b compute.Backend, tokens int) []float32 {
		s := newStack(b, llama, 0)
		weights := make([]byte, quant.F16.RowBytes(rows*depth))
		noError(t, quant.Encode(quant.F16, weights, s.random(rows*depth, 1)))
		w := s.graph.Variable("w", must(b.Import(weights)), quant.F16, rows, depth)
		return result(t, b, floats(b, s.graph, s.random(tokens*depth, 1), compute.Dim(tokens), depth).MatMul(w).Add(s.vector(rows)), tokens*rows, 0)
	}
	for _, tokens := range []int{2, tokens} {
		wantClose(t, product(b, tokens), product(host, tokens), 2e-7)
	}
	var tileRows []int
	for k := range b.pipelines.compiled {
		tileRows = append(tileRows, k.constants[5])
	}
	if !slices.Contains(tileRows, 8) || !slices.Contains(tileRows, 128) {
		t.Errorf("the tiles have %v rows", tileRows)
	}
}

// In F16 this sum would stop growing at 2,048.
func TestSumsAccumulateInF32(t *testing.T) {
	const depth = 4112
	b, g := newBackend(t), &compute.Graph{}
	w := g.Variable("w", must(b.Import(slices.Repeat([]byte{0x00, 0x3c}, depth))), quant.F16, 1, depth) // ones
	x := slices.Repeat([]float32{1}, 9*depth)
	for token := range 9 {
		x[token*depth] = 2
	}
	for _, tokens := range []int{1, 9} {
		got := result(t, b, floats(b, g, x, compute.Dim(tokens), depth).MatMul(w), tokens)
		wantClose(t, got, slices.Repeat([]float32{depth + 1}, tokens), 0)
	}
}

func TestDistantPositionsTurnAccurately(t *testing.T) {
	b, g := newBackend(t), &compute.Graph{}
	positions, frequencies := []int32{0, 1, 4095, 131071, 10_000_000}, []float32{1, 0.7, -0.013, 1e-9}
	var want []float32
	for _, position := range positions {
		var cosines, sines []float32
		for _, frequency := range frequencies {
			sin, cos := math.Sincos(float64(float32(position) * frequency))
			cosines, sines = append(cosines, float32(cos), float32(cos)), append(sines, float32(-sin), float32(sin))
		}
		want = slices.Concat(want, cosines, sines)
	}
	wantClose(t, result(t, b, compute.Rotations(ints(b, g, positions...), floats(b, g, frequencies, 4), 8, 1), len(want)), want, 1e-13)
}

func TestALostDeviceIsAnError(t *testing.T) {
	for name, lose := range map[string]func(t *testing.T){
		"submitting": func(t *testing.T) {
			replace(t, &submitWork, func(vk.Device, vk.Queue, vk.CommandBuffer, vk.CommandBuffer, *vk.Fence) vk.Result {
				return vk.ErrorDeviceLost
			})
		},
		"running": func(t *testing.T) {
			replace(t, &awaitWork, func(vk.Device, *vk.Fence, time.Duration) vk.Result { return vk.ErrorDeviceLost })
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBackend(t)
			out := floats(b, &compute.Graph{}, []float32{1}, 1).Scale(2)
			p := must(b.Compile(out))
			noError(t, p.Run(t.Context()))
			lose(t)
			running := p.Run(t.Context())
			_, later := b.Allocate(4)
			for _, err := range []error{running, later, p.Read(out, 0, make([]byte, 4))} {
				if !errors.Is(err, ErrDeviceLost) {
					t.Errorf("got %v", err)
				}
			}
		})
	}
}

// Each allocation in turn fails, and the work then succeeds on the same backend.
func TestExhaustedMemoryIsAnError(t *testing.T) {
	work := func(b *Backend) error {
		input, err := b.Allocate(4)
		if err != nil {
			return err
		}
		g := &compute.Graph{}
		p, err := b.Compile(g.Variable("x", input, quant.F32, g.Symbol("n", 5<<20)).Scale(2))
		if err != nil {
			return err
		}
		return errors.Join(input.Grow(20<<20), p.Run(t.Context(), 1))
	}
	left := 0
	replace(t, &allocateMemory, func(d vk.Device, info *vk.MemoryAllocateInfo, c *vk.AllocationCallbacks, m *vk.DeviceMemory) vk.Result {
		if left--; left < 0 {
			return vk.ErrorOutOfDeviceMemory
		}
		return vk.AllocateMemory(d, info, c, m)
	})
	if _, err := open(testDevice(t)); !errors.Is(err, ErrOutOfMemory) {
		t.Errorf("opening gave %v", err)
	}
	for allowed := 0; ; allowed++ {
		left = 1
		b := newBackend(t)
		left = allowed
		err := work(b)
		if err == nil && allowed > 4 {
			break
		}
		if !errors.Is(err, ErrOutOfMemory) {
			t.Fatalf("with %d allocations: got %v", allowed, err)
		}
		left = math.MaxInt
		noError(t, work(b), b.Close())
	}
}

func TestMemoryTypesOfRealGPUs(t *testing.T) {
	d := &device{memoryTypes: []vk.MemoryType{{}, {PropertyFlags: deviceLocal}, {PropertyFlags: mappable}, {PropertyFlags: mappable | hostCached}, {PropertyFlags: deviceLocal | mappable}}}
	for where, want := range map[placement][]uint32{onDevice: {1}, inbound: {4, 2}, onHost: {3, 2}} {
		if got := d.typesFor(where, math.MaxUint32); !slices.Equal(got, want) {
			t.Errorf("placement %d takes the types %v; want %v", where, got, want)
		}
	}
	if d.kind = compute.Integrated; !slices.Equal(d.typesFor(onDevice, math.MaxUint32), []uint32{1, 2}) {
		t.Error("an integrated GPU can't use the host's memory")
	}
}

func TestNoAllocationExceedsItsHeap(t *testing.T) {
	d := testDevice(t)
	d.heaps = slices.Repeat([]vk.MemoryHeap{{Size: stagingBytes}}, len(d.heaps))
	if _, err := openChecked(t, d).Allocate(2 * stagingBytes); !errors.Is(err, ErrOutOfMemory) {
		t.Errorf("got %v", err)
	}
}

func TestConcurrentPrograms(t *testing.T) {
	b := newBackend(t)
	var group sync.WaitGroup
	for i := range 4 {
		group.Go(func() {
			for range 10 {
				if got := result(t, b, floats(b, &compute.Graph{}, []float32{float32(i)}, 1).Scale(2), 1); got[0] != float32(2*i) {
					t.Errorf("got %v, want %d", got, 2*i)
				}
			}
		})
	}
	group.Wait()
}

func TestPipelinesAreLazyAndCachedOnDisk(t *testing.T) {
	t.Setenv("GODWIT_CACHE", t.TempDir())
	session := func() diskCache {
		b := newBackend(t)
		p := must(b.Compile(floats(b, &compute.Graph{}, []float32{1}, 1).Scale(2)))
		before := len(b.pipelines.compiled)
		if noError(t, p.Run(t.Context()), b.Close()); before != 0 || len(b.pipelines.compiled) != 2 {
			t.Errorf("%d pipelines before the run, and %d after", before, len(b.pipelines.compiled))
		}
		return b.pipelines.cache
	}
	first, second := session(), session()
	damaged := must(os.ReadFile(first.path))
	damaged[len(damaged)-1]++
	noError(t, os.WriteFile(first.path, damaged, 0o600))
	if third, fourth := session(), session(); first.loaded != 0 || second.loaded == 0 || third.loaded != 0 || fourth.loaded == 0 {
		t.Errorf("the sessions loaded %d, %d, %d and %d bytes", first.loaded, second.loaded, third.loaded, fourth.loaded)
	}
	t.Setenv("GODWIT_CACHE", first.path) // not a folder
	session()
}
