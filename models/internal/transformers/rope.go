package transformers

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
)

// Rope is the object called rope_scaling, or since Transformers 5 rope_parameters.
type Rope struct {
	Type            string  `json:"rope_type"`
	OldType         string  `json:"type"`
	Base            float64 `json:"rope_theta"`
	RotatedShare    float64 `json:"partial_rotary_factor"`
	Factor          float64 `json:"factor"`
	OriginalContext float64 `json:"original_max_position_embeddings"`
	// Some families have settings for each kind of layer.
	Full    *Rope `json:"full_attention"`
	Sliding *Rope `json:"sliding_attention"`

	LowFactor  float64 `json:"low_freq_factor"` // Llama 3
	HighFactor float64 `json:"high_freq_factor"`

	Magnitude    *float64 `json:"attention_factor"` // YaRN
	MScale       float64  `json:"mscale"`
	MScaleAllDim float64  `json:"mscale_all_dim"`
	BetaFast     float64  `json:"beta_fast"`
	BetaSlow     float64  `json:"beta_slow"`
	Truncate     *bool    `json:"truncate"`

	Short []float32 `json:"short_factor"` // LongRoPE
	Long  []float32 `json:"long_factor"`
}

// Rope merges the places where a setting can be, in Transformers' order. Where layers differ, it is that of
// full attention, and has the other in Sliding.
func (d *Decoder) Rope() *Rope {
	config := struct {
		Scaling         *Rope   `json:"rope_scaling"`
		Parameters      *Rope   `json:"rope_parameters"`
		Base            float64 `json:"rope_theta"`
		RotatedShare    float64 `json:"partial_rotary_factor"`
		OriginalContext float64 `json:"original_max_position_embeddings"`
	}{Base: 10000}
	Read(d, &config)
	rope := cmp.Or(config.Scaling, config.Parameters, &Rope{})
	if rope.Full != nil {
		rope, rope.Full.Sliding = rope.Full, cmp.Or(rope.Sliding, &Rope{})
	}
	rope.Type = cmp.Or(rope.Type, rope.OldType, "default")
	rope.Base = cmp.Or(rope.Base, config.Base)
	rope.RotatedShare = cmp.Or(rope.RotatedShare, config.RotatedShare, 1)
	rope.OriginalContext = cmp.Or(config.OriginalContext, rope.OriginalContext, float64(d.Context))
	return rope
}

// SetRope stores the settings for heads of a size.
func (d *Decoder) SetRope(rope *Rope, headSize int) {
	d.SetPositive("rope.freq_base", "rope_theta", rope.Base)
	dims := int(float64(headSize) * rope.RotatedShare)
	if d.Require(dims > 0 && dims <= headSize && dims%2 == 0, fmt.Sprint("partial_rotary_factor ", rope.RotatedShare)); d.err != nil {
		return
	}
	if rope.Type != "proportional" {
		d.SetSize("rope.dimension_count", "head_dim", dims)
	}
	switch rope.Type {
	case "default":
	case "linear":
		d.setScaling(rope)
	case "yarn":
		rope.Factor = cmp.Or(rope.Factor, float64(d.Context)/rope.OriginalContext)
		d.setYaRN(rope)
	case "llama3":
		d.addLlama3Divisors(rope, dims)
	case "longrope":
		d.addLongDivisors(rope, dims)
	case "proportional": // the other pairs turn too slowly to show
		d.addDivisors("rope_freqs", headSize/2, func(i int) float64 {
			if i >= dims/2 {
				return 1e30
			}
			return cmp.Or(rope.Factor, 1)
		})
	default:
		d.Fail(fmt.Errorf("rope_type %q is not supported (supported: default, linear, llama3, longrope, proportional, yarn)", rope.Type))
	}
}

func (d *Decoder) setScaling(rope *Rope) {
	d.Set("rope.scaling.type", gguf.ValueOf(rope.Type))
	d.SetPositive("rope.scaling.factor", "the RoPE factor", rope.Factor)
}

// SetOriginalContext stores the context that the scaling started from.
func (d *Decoder) SetOriginalContext(rope *Rope) {
	original := int(max(0, min(rope.OriginalContext, math.MaxInt32)))
	d.Fail(d.Conversion.SetSize(d.prefix+"rope.scaling.original_context_length", "original_max_position_embeddings", original, math.MaxInt32))
}

func (d *Decoder) setYaRN(rope *Rope) {
	// llama.cpp reads none of these from a file of these families, so it would run ours wrongly.
	if cmp.Or(rope.BetaFast, 32) != 32 || cmp.Or(rope.BetaSlow, 1) != 1 || rope.Truncate != nil && !*rope.Truncate {
		d.Fail(errors.New("YaRN is supported only with beta_fast = 32, beta_slow = 1 and truncate = true"))
	}
	if rope.Factor < 1 {
		d.Fail(fmt.Errorf("the YaRN factor is %v; it must be at least 1", rope.Factor))
	}
	d.setScaling(rope)
	d.SetOriginalContext(rope)
	// A GGUF reader scales Q and K by the paper's magnitude, times attn_factor.
	magnitude := func(weight float64) float64 { return 1 + float64(0.1*weight*math.Log(rope.Factor)) }
	var wanted float64
	switch {
	case rope.Magnitude != nil:
		wanted = *rope.Magnitude
	case rope.MScale != 0 && rope.MScaleAllDim != 0:
		wanted = magnitude(rope.MScale) / magnitude(rope.MScaleAllDim)
	default:
		return
	}
	d.SetPositive("rope.scaling.attn_factor", "the YaRN attention_factor", wanted/magnitude(1))
}

// addDivisors adds what each pair's frequency is divided by.
func (d *Decoder) addDivisors(name string, pairs int, divisor func(pair int) float64) {
	divisors := make([]float32, pairs)
	for i := range divisors {
		divisors[i] = float32(divisor(i))
	}
	d.Conversion.Tensors = append(d.Conversion.Tensors, models.CheckpointTensor{Name: name + ".weight", Shape: []int{pairs}, Values: divisors})
}

// addLlama3Divisors gives 1 to a pair that turned often in the original context, the factor to one that turned seldom, and a blend between.
func (d *Decoder) addLlama3Divisors(rope *Rope, dims int) {
	if rope.Factor <= 0 || rope.LowFactor <= 0 || rope.HighFactor < rope.LowFactor || rope.OriginalContext <= 0 {
		d.Fail(errors.New("llama3 RoPE needs a positive factor and original_max_position_embeddings, and 0 < low_freq_factor <= high_freq_factor"))
	}
	d.addDivisors("rope_freqs", dims/2, func(i int) float64 {
		turns := rope.OriginalContext / (2 * math.Pi * math.Pow(rope.Base, float64(2*i)/float64(dims)))
		switch {
		case turns >= rope.HighFactor:
			return 1
		case turns <= rope.LowFactor:
			return rope.Factor
		}
		blend := (turns - rope.LowFactor) / (rope.HighFactor - rope.LowFactor)
		return 1 / ((1-blend)/rope.Factor + blend)
	})
}

func (d *Decoder) addLongDivisors(rope *Rope, dims int) {
	if len(rope.Short) != dims/2 || len(rope.Long) != dims/2 {
		d.Fail(fmt.Errorf("short_factor and long_factor have %d and %d values for %d pairs", len(rope.Short), len(rope.Long), dims/2))
		return
	}
	d.SetOriginalContext(rope)
	factor := max(1, cmp.Or(rope.Factor, float64(d.Context)/rope.OriginalContext))
	magnitude := cmp.Or(rope.Magnitude, new(math.Sqrt(1+math.Log(factor)/math.Log(rope.OriginalContext))))
	d.SetPositive("rope.scaling.attn_factor", "the attention_factor", *magnitude)
	d.addDivisors("rope_factors_long", dims/2, func(i int) float64 { return float64(rope.Long[i]) })
	d.addDivisors("rope_factors_short", dims/2, func(i int) float64 { return float64(rope.Short[i]) })
}
