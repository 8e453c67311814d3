package llama

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
)

// checkpointRope is the object called rope_scaling, or since Transformers 5 rope_parameters.
type checkpointRope struct {
	Type            string           `json:"rope_type"`
	OldType         string           `json:"type"`
	Base            float64          `json:"rope_theta"`
	RotatedShare    float64          `json:"partial_rotary_factor"`
	Factor          float64          `json:"factor"`
	OriginalContext float64          `json:"original_max_position_embeddings"`
	PerLayer        *json.RawMessage `json:"full_attention"`

	LowFactor  float64 `json:"low_freq_factor"` // Llama 3
	HighFactor float64 `json:"high_freq_factor"`

	Magnitude    *float64 `json:"attention_factor"` // YaRN
	MScale       float64  `json:"mscale"`
	MScaleAllDim float64  `json:"mscale_all_dim"`
	BetaFast     float64  `json:"beta_fast"`
	BetaSlow     float64  `json:"beta_slow"`
	Truncate     *bool    `json:"truncate"`
}

func convertCheckpointRope(text []byte, config *checkpointConfig, c *models.Conversion) error {
	rope, err := parseCheckpointRope(text, config.Context)
	if err != nil {
		return err
	}
	if err := c.SetPositive("llama.rope.freq_base", "rope_theta", rope.Base); err != nil {
		return err
	}
	switch {
	case rope.PerLayer != nil:
		return errors.New("rope_parameters for each layer type are not supported")
	case rope.RotatedShare != 1:
		return fmt.Errorf("partial_rotary_factor %v is not supported", rope.RotatedShare)
	}
	switch rope.Type {
	case "default":
		return nil
	case "linear":
		return rope.setScaling(c)
	case "yarn":
		rope.Factor = cmp.Or(rope.Factor, float64(config.Context)/rope.OriginalContext)
		return rope.setYaRN(c)
	case "llama3":
		return rope.addLlama3Divisors(c, config.HeadSize)
	}
	return fmt.Errorf("rope_type %q is not supported (supported: default, linear, llama3, yarn)", rope.Type)
}

// parseCheckpointRope merges the places where a setting can be, in Transformers' order.
func parseCheckpointRope(text []byte, context int) (checkpointRope, error) {
	var config struct {
		Scaling         checkpointRope `json:"rope_scaling"`
		Parameters      checkpointRope `json:"rope_parameters"`
		Base            float64        `json:"rope_theta"`
		RotatedShare    float64        `json:"partial_rotary_factor"`
		OriginalContext float64        `json:"original_max_position_embeddings"`
	}
	config.Base = 10000
	err := json.Unmarshal(text, &config)
	rope := cmp.Or(config.Scaling, config.Parameters)
	rope.Type = cmp.Or(rope.Type, rope.OldType, "default")
	rope.Base = cmp.Or(rope.Base, config.Base)
	rope.RotatedShare = cmp.Or(rope.RotatedShare, config.RotatedShare, 1)
	rope.OriginalContext = cmp.Or(config.OriginalContext, rope.OriginalContext, float64(context))
	return rope, err
}

func (rope *checkpointRope) setScaling(c *models.Conversion) error {
	c.Metadata.Set("llama.rope.scaling.type", gguf.ValueOf(rope.Type))
	return c.SetPositive("llama.rope.scaling.factor", "the RoPE factor", rope.Factor)
}

func (rope *checkpointRope) setYaRN(c *models.Conversion) error {
	// llama.cpp reads none of these from a llama file, so it would run ours wrongly.
	if cmp.Or(rope.BetaFast, 32) != 32 || cmp.Or(rope.BetaSlow, 1) != 1 || rope.Truncate != nil && !*rope.Truncate {
		return errors.New("YaRN is supported only with beta_fast = 32, beta_slow = 1 and truncate = true")
	}
	if rope.Factor < 1 {
		return fmt.Errorf("the YaRN factor is %v; it must be at least 1", rope.Factor)
	}
	original := int(max(0, min(rope.OriginalContext, math.MaxInt32)))
	err := cmp.Or(
		rope.setScaling(c),
		c.SetSize("llama.rope.scaling.original_context_length", "original_max_position_embeddings", original, math.MaxInt32),
	)
	// A GGUF reader scales Q and K by the paper's magnitude, times attn_factor.
	magnitude := func(weight float64) float64 { return 1 + float64(0.1*weight*math.Log(rope.Factor)) }
	var wanted float64
	switch {
	case rope.Magnitude != nil:
		wanted = *rope.Magnitude
	case rope.MScale != 0 && rope.MScaleAllDim != 0:
		wanted = magnitude(rope.MScale) / magnitude(rope.MScaleAllDim)
	default:
		return err
	}
	return cmp.Or(err, c.SetPositive("llama.rope.scaling.attn_factor", "the YaRN attention_factor", wanted/magnitude(1)))
}

// addLlama3Divisors adds what each pair's frequency is divided by: 1 for a pair that turned
// often in the original context, the factor for one that turned seldom, and a blend between.
func (rope *checkpointRope) addLlama3Divisors(c *models.Conversion, headSize int) error {
	if rope.Factor <= 0 || rope.LowFactor <= 0 || rope.HighFactor < rope.LowFactor || rope.OriginalContext <= 0 {
		return errors.New("llama3 RoPE needs a positive factor and original_max_position_embeddings, and 0 < low_freq_factor <= high_freq_factor")
	}
	divisors := make([]float32, headSize/2)
	for i := range divisors {
		turns := rope.OriginalContext / (2 * math.Pi * math.Pow(rope.Base, float64(2*i)/float64(headSize)))
		switch {
		case turns >= rope.HighFactor:
			divisors[i] = 1
		case turns <= rope.LowFactor:
			divisors[i] = float32(rope.Factor)
		default:
			blend := (turns - rope.LowFactor) / (rope.HighFactor - rope.LowFactor)
			divisors[i] = float32(1 / ((1-blend)/rope.Factor + blend))
		}
	}
	c.Tensors = append(c.Tensors, models.CheckpointTensor{Name: "rope_freqs.weight", Shape: []int{len(divisors)}, Values: divisors})
	return nil
}
