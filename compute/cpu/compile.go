package cpu

import (
	"errors"
	"fmt"

	"github.com/godwit/godwit/compute"
)

// A step computes one node, or several fused ones.
type step func() error

// A builder makes the step of a node from its result and operands.
type builder func(p *program, node *compute.Tensor, out *operand, in []*operand) step

// builders has every op but those of mapOps, and matmul, whose steps take in their neighbours: see fuser.
var builders = map[compute.Op]builder{
	compute.OpCopy:                buildCopy,
	compute.OpCast:                buildCopy,
	compute.OpAssign:              buildCopy,
	compute.OpRange:               buildRange,
	compute.OpScale:               buildScale,
	compute.OpClamp:               buildClamp,
	compute.OpSin:                 buildSine,
	compute.OpCos:                 buildSine,
	compute.OpAdamW:               buildAdamW,
	compute.OpConcat:              buildConcat,
	compute.OpAcc:                 buildAcc,
	compute.OpRows:                buildRows,
	compute.OpSetRows:             buildScatter,
	compute.OpAddRows:             buildScatter,
	compute.OpSum:                 buildReduce,
	compute.OpSumSquares:          buildReduce,
	compute.OpMax:                 buildReduce,
	compute.OpMaxBack:             buildMaxBack,
	compute.OpTopK:                buildTopK,
	compute.OpRMSNorm:             buildNorm,
	compute.OpLayerNorm:           buildNorm,
	compute.OpRMSNormBack:         buildNormBack,
	compute.OpLayerNormBack:       buildNormBack,
	compute.OpSoftmax:             buildSoftmax,
	compute.OpMaskedSoftmax:       buildMaskedSoftmax,
	compute.OpSoftmaxBack:         buildSoftmaxBack,
	compute.OpDiagMask:            buildDiagMask,
	compute.OpCrossEntropy:        buildCrossEntropy,
	compute.OpCrossEntropyBack:    buildCrossEntropyBack,
	compute.OpOutProd:             buildOutProd,
	compute.OpMatMulID:            buildMatMulID,
	compute.OpIm2Col:              buildIm2Col,
	compute.OpIm2Col2D:            buildIm2Col2D,
	compute.OpCol2Im:              buildCol2Im,
	compute.OpRotations:           buildRotations,
	compute.OpRotate:              buildRotate,
	compute.OpStoreKV:             buildStoreKV,
	compute.OpAttention:           buildAttention,
	compute.OpCausalAttention:     buildCausalAttention,
	compute.OpCausalAttentionBack: buildCausalAttention,
	compute.OpMutualAttention:     buildCausalAttention,
	compute.OpStateConv:           buildStateConv,
	compute.OpDeltaRule:           buildDeltaRule,
	compute.OpCachedKeys:          buildCached,
	compute.OpCachedValues:        buildCached,
	compute.OpCausalMask:          buildCausalMask,
}

func builderOf(op compute.Op) builder {
	if _, ok := mapOps[op]; ok {
		return buildMap
	}
	return builders[op]
}

// alignment is a cache line, and the widest vector.
const alignment = 64

// Compile plans what the outputs need.
func (b *Backend) Compile(outputs ...*compute.Tensor) (compute.Program, error) {
	nodes, packed, err := compute.Schedule(b.Supports, outputs...)
	if err != nil {
		return nil, err
	}
	c := compiler{program: newProgram(b, outputs[0].Graph), known: map[*compute.Tensor]*operand{}}
	fuser := newFuser(nodes, packed)
	for i, node := range nodes {
		if fuser.fused[node] {
			continue
		}
		c.accesses = append(c.accesses, nil)
		if node.Op == compute.OpMatMul {
			c.steps = append(c.steps, c.buildMatmuls(node, fuser.fuse(i)))
			continue
		}
		out, in := c.operand(node), make([]*operand, len(node.Inputs))
		for j, t := range node.Inputs {
			in[j] = c.operand(t)
		}
		for _, written := range node.Changed() {
			if given, ok := written.Buffer.(*buffer); ok && given.imported {
				return nil, fmt.Errorf("%s: %w", node.Describe(), errReadOnly)
			}
		}
		c.steps = append(c.steps, builderOf(node.Op)(c.program, node, out, in))
	}
	for i, out := range outputs {
		c.outputs[out] = c.known[packed[i].Storage]
	}
	if err := c.place(packed); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c.program, nil
}

type compiler struct {
	*program
	known    map[*compute.Tensor]*operand
	accesses [][]*compute.Tensor // by step
}

// operand notes that the current step uses t.
func (c *compiler) operand(t *compute.Tensor) *operand {
	if t.Op == compute.OpCopy {
		t = t.Storage // it may stand in for a fused op
	}
	current := &c.accesses[len(c.accesses)-1]
	*current = append(*current, t)
	if c.known[t] == nil {
		c.known[t] = &operand{tensor: t}
		c.operands = append(c.operands, c.known[t])
	}
	return c.known[t]
}

// place gives every operand its memory.
func (c *compiler) place(kept []*compute.Tensor) (err error) {
	offsets, bytes := compute.PlanMemory(c.accesses, kept, alignment)
	if c.arena, err = c.backend.allocate(bytes + c.encodedBytes); err != nil {
		return err
	}
	c.encoded = c.arena.data[bytes:]
	for _, o := range c.operands {
		t := o.tensor
		o.buffer, o.start = c.arena, offsets[t.Storage]+t.Type.RowBytes(t.Offset)
		if t.Storage.Buffer != nil {
			if o.buffer, _ = t.Storage.Buffer.(*buffer); o.buffer == nil {
				return fmt.Errorf("%s is in another backend's buffer", t.Storage)
			}
			c.variables = append(c.variables, o)
		}
	}
	return nil
}
