package sampler

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func seeded(seed uint64) Config {
	config := Default()
	config.Seed = &seed
	return config
}

func mustNew(t testing.TB, config Config, vocabSize int) *Sampler {
	t.Helper()
	s, err := New(config, vocabSize)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// paths has a change of the defaults for each way through Sample.
var paths = map[string]func(*Config){
	"default":   func(*Config) {},
	"greedy":    func(c *Config) { c.Temperature = 0 },
	"penalties": func(c *Config) { c.RepeatPenalty, c.LogitBias = 1.1, map[int32]float32{2: -1} },
	"top-p":     func(c *Config) { c.TopK, c.MinP = 0, 0 },
	"min-p":     func(c *Config) { c.TopK, c.TopP = 0, 1 },
	"uncut":     func(c *Config) { c.TopK, c.TopP, c.MinP = 0, 1, 0 },
}

func forEachPath(t *testing.T, test func(*testing.T, Config)) {
	for name, change := range paths {
		config := seeded(0)
		change(&config)
		t.Run(name, func(t *testing.T) { test(t, config) })
	}
}

// typicalLogits has a few likely tokens over a wide tail.
func typicalLogits(n int) []float32 {
	random := rand.New(rand.NewPCG(1, 2))
	logits := make([]float32, n)
	for i := range logits {
		logits[i] = float32(2 * random.NormFloat64())
	}
	for rank := range 60 {
		logits[random.IntN(n)] = float32(18 - 1.5*math.Log(float64(rank+1)))
	}
	return logits
}

func sampleRun(t *testing.T, s *Sampler, logits []float32, mask Mask) []int32 {
	t.Helper()
	ids := make([]int32, 100)
	for position := range ids {
		var err error
		if ids[position], err = s.Sample(logits, []int32{1}, position, mask); err != nil {
			t.Fatal(err)
		}
	}
	return ids
}

func TestDrawDependsOnSeedAndPositionAlone(t *testing.T) {
	forEachPath(t, func(t *testing.T, config Config) {
		logits := typicalLogits(1000)
		want := sampleRun(t, mustNew(t, config, 1000), logits, nil)
		if !slices.Equal(logits, typicalLogits(1000)) {
			t.Error("the logits were changed")
		}
		s := mustNew(t, config, 1000)
		for position, id := range slices.Backward(want) {
			if got, _ := s.Sample(logits, []int32{1}, position, nil); got != id {
				t.Fatalf("position %d gave %d, and before %d", position, got, id)
			}
		}
		for _, seed := range []*uint64{new(uint64(1)), nil} {
			config.Seed = seed
			if same := slices.Equal(sampleRun(t, mustNew(t, config, 1000), logits, nil), want); same != (config.Temperature == 0) {
				t.Errorf("seed %v gives the tokens of seed 0: %v", seed, same)
			}
		}
	})
}

func TestOnlyAllowedTokensAreDrawn(t *testing.T) {
	forEachPath(t, func(t *testing.T, config Config) {
		logits := make([]float32, 710) // the last 10 are extra embedding rows
		logits[5], logits[64], logits[705] = 50, 50, 50
		config.Banned = []int32{64}
		mask := NewMask(len(logits))
		for _, id := range []int32{63, 64, 640, 699, 705, -1, 1 << 20} {
			mask.Allow(id)
		}
		got := sampleRun(t, mustNew(t, config, 700), logits, mask)
		slices.Sort(got)
		want := []int32{63, 640, 699}
		if config.Temperature == 0 {
			want = want[:1]
		}
		if got = slices.Compact(got); !slices.Equal(got, want) {
			t.Errorf("drew %v, want %v", got, want)
		}
		for _, mask := range []Mask{{}, NewMask(700), {0, 1}} {
			if _, err := mustNew(t, config, 700).Sample(logits, nil, 0, mask); !errors.Is(err, ErrNothingAllowed) {
				t.Errorf("mask %v: %v", mask, err)
			}
		}
	})
}

func TestBrokenLogits(t *testing.T) {
	forEachPath(t, func(t *testing.T, config Config) {
		s := mustNew(t, config, 1000)
		for _, bad := range []float64{math.NaN(), math.Inf(1)} {
			for _, id := range []int32{0, 517, 999} {
				logits := typicalLogits(1000)
				logits[id] = float32(bad)
				_, plain := s.Sample(logits, nil, 0, nil)
				_, masked := s.Sample(logits, nil, 0, Mask{2})
				_, top := TopLogProbs(logits, 3)
				_, one := LogProbOf(logits, 1)
				for _, err := range []error{plain, masked, top, one} {
					if e, ok := errors.AsType[*LogitError](err); !ok || e.ID != id {
						t.Errorf("%v at %d: %v", bad, id, err)
					}
				}
			}
		}
		if _, err := s.Sample(make([]float32, 999), nil, 0, nil); err == nil {
			t.Error("too few logits were accepted")
		}
	})
}

func TestExtremeValues(t *testing.T) {
	forEachPath(t, func(t *testing.T, config Config) {
		logits := slices.Repeat([]float32{-math.MaxFloat32, negativeInf, 0}, 200)
		logits[400] = math.MaxFloat32
		for _, temperature := range []float32{math.SmallestNonzeroFloat32, 1, 1e30} {
			config.Temperature = temperature
			if ids := sampleRun(t, mustNew(t, config, 600), logits, nil); slices.Min(ids) != 400 || slices.Max(ids) != 400 {
				t.Errorf("temperature %v drew %v", temperature, ids)
			}
		}
	})
}

func TestPenaltyHistory(t *testing.T) {
	config := seeded(0)
	config.Temperature, config.FrequencyPenalty, config.PenaltyLastN = 0, 1, -1
	s := mustNew(t, config, 3)
	logits := []float32{2.5, 1, 0}
	if _, err := s.Sample(logits, []int32{0, 0, 3}, 0, nil); err == nil {
		t.Error("a history outside the vocabulary was accepted")
	}
	for zeros, want := range []int32{0, 0, 1} {
		history := append(make([]int32, zeros), slices.Repeat([]int32{2}, 100)...)
		if got, err := s.Sample(logits, history, 0, nil); err != nil || got != want {
			t.Errorf("after %d uses of token 0: %d, %v; want %d", zeros, got, err, want)
		}
	}
}

// The oracle is a stable sort. Logits take few values, so ties are everywhere.
func TestSelectionMatchesSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		logits := make([]float32, 1+random.IntN(400))
		for i := range logits {
			logits[i] = float32(random.IntN(20))
		}
		sorted := atLeast(nil, logits, negativeInf)
		slices.SortStableFunc(sorted, func(a, b candidate) int { return cmp.Compare(b.logit, a.logit) })
		k := 1 + random.IntN(len(logits))
		if got, err := topK(nil, logits, k); err != nil || !slices.Equal(got, sorted[:k]) {
			t.Fatalf("top %d of %v: %v, %v", k, logits, got, err)
		}
		all := atLeast(nil, logits, negativeInf)
		for i := range all {
			all[i].weight, sorted[i].weight = 1, 1
		}
		got := nucleus(all, float64(k)-0.5*float64(random.IntN(2)))
		if sortByRank(got); !slices.Equal(got, sorted[:k]) {
			t.Fatalf("nucleus of %d in %v: %v", k, logits, got)
		}
	}
}

func TestSampleDoesNotAllocate(t *testing.T) {
	forEachPath(t, func(t *testing.T, config Config) {
		s, logits, history := mustNew(t, config, 1000), typicalLogits(1000), []int32{1, 2}
		for _, mask := range []Mask{nil, {math.MaxUint64}} {
			if n := testing.AllocsPerRun(20, func() { _, _ = s.Sample(logits, history, 0, mask) }); n != 0 {
				t.Errorf("%v allocations per token", n)
			}
		}
	})
}

func BenchmarkSample(b *testing.B) {
	for _, vocabSize := range []int{49152, 248320} {
		logits, history := typicalLogits(vocabSize), make([]int32, 64)
		for _, name := range slices.Sorted(maps.Keys(paths)) {
			b.Run(fmt.Sprintf("%d/%s", vocabSize, name), func(b *testing.B) {
				config := Default()
				paths[name](&config)
				s := mustNew(b, config, vocabSize)
				for position := 0; b.Loop(); position++ {
					if _, err := s.Sample(logits, history, position, nil); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
