package sampler

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/godwit/godwit/gguf"
)

func TestBadSettingsAreNamed(t *testing.T) {
	nan := float32(math.NaN())
	for want, change := range map[string]func(*Config){
		"temperature is -1":    func(c *Config) { c.Temperature = -1 },
		"temperature is NaN":   func(c *Config) { c.Temperature = nan },
		"top-k is -1":          func(c *Config) { c.TopK = -1 },
		"top-p is 1.5":         func(c *Config) { c.TopP = 1.5 },
		"min-p is NaN":         func(c *Config) { c.MinP = nan },
		"repeat penalty is 0":  func(c *Config) { c.RepeatPenalty = 0 },
		"frequency penalty":    func(c *Config) { c.FrequencyPenalty = negativeInf },
		"presence penalty":     func(c *Config) { c.PresencePenalty = nan },
		"penalty window is -2": func(c *Config) { c.PenaltyLastN = -2 },
		"bias of token 3":      func(c *Config) { c.LogitBias = map[int32]float32{3: -negativeInf} },
		"token 10 is outside":  func(c *Config) { c.LogitBias = map[int32]float32{10: 1} },
		"token -1 is outside":  func(c *Config) { c.Banned = []int32{-1} },
	} {
		config := Default()
		change(&config)
		if _, err := New(config, 10); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFromMetadata(t *testing.T) {
	var meta gguf.Metadata
	check := func(want Config) {
		t.Helper()
		if got, err := FromMetadata(&meta); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	check(Default())

	meta.Set("general.sampling.temp", gguf.ValueOf(float32(0)))
	meta.Set("general.sampling.top_k", gguf.ValueOf(int32(-1)))
	meta.Set("general.sampling.top_p", gguf.ValueOf(float32(0.5)))
	meta.Set("general.sampling.min_p", gguf.ValueOf(float32(0.25)))
	meta.Set("general.sampling.penalty_last_n", gguf.ValueOf(int32(8)))
	meta.Set("general.sampling.penalty_repeat", gguf.ValueOf(float32(1.5)))
	check(Config{TopP: 0.5, MinP: 0.25, PenaltyLastN: 8, RepeatPenalty: 1.5})

	for _, bad := range []gguf.Value{gguf.ValueOf("hot"), gguf.ValueOf(float32(math.NaN()))} {
		meta.Set("general.sampling.temp", bad)
		if _, err := FromMetadata(&meta); err == nil || !strings.Contains(err.Error(), "temp") {
			t.Errorf("temperature %v: %v", bad, err)
		}
	}
}
