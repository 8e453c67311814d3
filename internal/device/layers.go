package device

import (
	"math/bits"
	"regexp"
	"strconv"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/split"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/models"
)

// A layout is a model as layers that can go to a device, first to last. Layer i of an encoder goes with
// layer i of its decoder. What is in no layer, such as the embedding and the head, counts as the last.
type layout struct {
	bytes   []int64         // by layer: its weights and caches
	outside map[string]bool // the weights that are in no layer
	working int64           // bytes for a pass's activations
}

// numbered matches the name of a layer's weight, or the engine's name for its cache.
var numbered = regexp.MustCompile(`(?:^|\.)blk\.(\d+)\.|cache\.(\d+)$`)

func layerOf(name string) (int, bool) {
	match := numbered.FindStringSubmatch(name)
	if match == nil {
		return 0, false
	}
	layer, err := strconv.Atoi(match[1] + match[2])
	return layer, err == nil
}

const (
	// plannedContext is the tokens of cache that a model has room for, unless it is told how many.
	plannedContext = 8192
	// plannedSources is how many windows of audio may be in progress.
	plannedSources = 4
)

// newLayout takes a file that loads, so its layers' numbers have no gaps.
func newLayout(file *gguf.File, spec models.Spec, r Request) *layout {
	l := &layout{bytes: make([]int64, len(spec.Layers)), outside: map[string]bool{}}
	var outside int64
	widest := spec.Width
	for _, t := range file.Tensors {
		layer, ok := layerOf(t.Name)
		if !ok {
			l.outside[t.Name], outside = true, outside+int64(len(t.Data))
			continue
		}
		for layer >= len(l.bytes) {
			l.bytes = append(l.bytes, 0)
		}
		l.bytes[layer], widest = l.bytes[layer]+int64(len(t.Data)), max(widest, t.Shape[0])
	}
	l.bytes = append(l.bytes, outside)

	pages := plannedPages(spec, r)
	for i, state := range spec.Layers {
		l.bytes[i] += pages*int64(state.KV.PageBytes()) + plannedSources*pagesFor(spec.Source.Positions)*int64(state.Cross.PageBytes())
		l.bytes[i] += 2 * engine.FirstSlots * 4 * int64(state.Recurrent)
	}
	// At once, a pass holds a gated MLP's three wide rows for each token and a few narrow ones, and the logits.
	rows := int64(r.Batch(spec.Width) + spec.Source.Frames)
	l.working = 4 * (rows*int64(3*widest+8*spec.Width) + engine.MaxWanted*int64(spec.Logits))
	return l
}

// plannedPages returns the capacity that each layer's cache reaches by doubling, with one sequence of the
// planned context, or with as many finished ones as the prefix cache keeps.
func plannedPages(spec models.Spec, r Request) int64 {
	tokens := min(r.Context, spec.Context)
	if tokens == 0 {
		tokens = min(spec.Context, plannedContext)
	}
	pages, pageBytes := pagesFor(tokens), int64(0)
	for _, state := range spec.Layers {
		pageBytes += int64(state.KV.PageBytes())
	}
	if spec.Source.Frames == 0 {
		pages = max(pages, min(int64(r.PrefixBytes)/max(1, pageBytes)+1, 1<<25))
	}
	capacity := pagesFor(min(spec.Context, engine.FirstCacheTokens))
	return capacity << bits.Len64(uint64((pages-1)/capacity))
}

func pagesFor(tokens int) int64 { return (int64(tokens) + compute.PageTokens - 1) / compute.PageTokens }

// fit returns how many layers a device with this much free memory holds. A tenth is left for the
// driver, and for a cache's old buffer while it grows.
func (l *layout) fit(memory int64) (layers int) {
	room := memory - memory/10 - l.working
	for ; layers < len(l.bytes) && l.bytes[layers] <= room; layers++ {
		room -= l.bytes[layers]
	}
	return layers
}

// placing returns the placement that has the first layers on the device.
func (l *layout) placing(layers int) func(*compute.Tensor) split.Side {
	return func(variable *compute.Tensor) split.Side {
		layer, ok := layerOf(variable.Name)
		if l.outside[variable.Name] {
			layer, ok = len(l.bytes)-1, true
		}
		switch {
		case !ok:
			return split.Either
		case layer < layers:
			return split.Device
		}
		return split.Host
	}
}
