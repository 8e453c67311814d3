package calibrate

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/sampler"
)

// What limits the result on other text is the variety of this one. So a sequence is several passages,
// each written alone, and some of its tokens are then replaced by random ones.
const passageTokens, strayShare = 128, 0.05

// writingCacheBytes bounds the keys and values of the passages that are written at once.
const writingCacheBytes = 1 << 30

// A passage is tokens to sample, after the given first ones.
type passage struct {
	tokens  []int32
	given   int
	sampler *sampler.Sampler
}

// writeText has the draft sample a text. Its own backend takes the cache with it when it is done.
func (c *calibration) writeText() (t text, err error) {
	backend, err := cpu.New(c.Options.Threads)
	if err != nil {
		return t, err
	}
	defer func() { err = errors.Join(err, backend.Close()) }()
	network, err := models.Load(c.ctx, c.draft.file, backend)
	if err != nil {
		return t, err
	}
	runner, err := engine.NewRunner(backend, network, engine.MaxWanted)
	if err != nil {
		return t, err
	}
	t = c.newText(c.Tokens)
	var all [][]int32
	for _, sequence := range t.sequences {
		all = slices.AppendSeq(all, slices.Chunk(sequence, passageTokens))
	}
	batches := ceilDiv(len(all), max(1, min(engine.MaxWanted, writingCacheBytes/cacheBytes(network.Spec().Layers, passageTokens))))
	for b := range batches {
		passages, err := c.beginPassages(all, b*len(all)/batches, (b+1)*len(all)/batches)
		if err == nil {
			err = c.writePassages(runner, passages, func(position int) {
				c.Progress("write text", int64(b*len(all[0])+position), int64(batches*len(all[0])))
			})
		}
		if err != nil {
			return t, fmt.Errorf("writing the calibration text: %w", err)
		}
	}
	rng := rand.New(rand.NewPCG(0, 0))
	for _, sequence := range t.sequences[:t.fitted] {
		for i := 1; i < len(sequence); i++ {
			if rng.Float64() < strayShare {
				sequence[i] = c.randomToken(rng)
			}
		}
	}
	return t, nil
}

// randomToken favours low ids, which a vocabulary gives to its common tokens.
func (c *calibration) randomToken(rng *rand.Rand) int32 {
	const alike = 200 // the first ids are about equally likely
	size := c.vocabulary.Size()
	return int32(min(size-1, int(alike*math.Pow(float64(size)/alike+1, rng.Float64())-alike)))
}

// beginPassages starts two passages in three with an opening, and keeps those from ending. The third
// starts with a random token, and may end and go on into a new document or a turn of a chat.
func (c *calibration) beginPassages(all [][]int32, first, end int) (passages []passage, err error) {
	endless := c.vocabulary.Suppressed()
	for id := range int32(c.vocabulary.Size()) {
		if c.vocabulary.IsEnd(id) {
			endless = append(endless, id)
		}
	}
	for i := first; i < end; i++ {
		config := sampler.Config{RepeatPenalty: 1, TopP: 1, Temperature: 1, Seed: new(uint64(i)), Banned: endless}
		start := c.vocabulary.Encode(openings[(i-i/3)%len(openings)])
		if i%3 == 2 || len(start) == 0 {
			start, config.Banned = []int32{c.randomToken(rand.New(rand.NewPCG(uint64(i), 1)))}, c.vocabulary.Suppressed()
		}
		if c.vocabulary.AddsBOS() {
			start = slices.Insert(start, 0, c.vocabulary.BOS())
		}
		p := passage{tokens: all[i], given: copy(all[i], start)}
		if p.sampler, err = sampler.New(config, c.vocabulary.Size()); err != nil {
			return nil, err
		}
		passages = append(passages, p)
	}
	return passages, nil
}

func (c *calibration) writePassages(runner *engine.Runner, passages []passage, report func(position int)) error {
	sequences := make([]engine.Sequence, len(passages))
	for position := 1; ; position++ {
		var parts []engine.Part
		var active []passage
		for i, p := range passages {
			if position >= len(p.tokens) {
				runner.Release(&sequences[i])
				continue
			}
			parts, active = append(parts, engine.Part{Sequence: &sequences[i], Tokens: p.tokens[position-1 : position], Wanted: 1}), append(active, p)
		}
		if report(position); len(parts) == 0 {
			return nil
		}
		if err := runner.Forward(c.ctx, parts); err != nil {
			return err
		}
		for i, p := range active {
			logits, err := runner.Logits(i)
			if err == nil && position >= p.given {
				p.tokens[position], err = p.sampler.Sample(logits, nil, position, nil)
			}
			if err != nil {
				return err
			}
		}
	}
}
