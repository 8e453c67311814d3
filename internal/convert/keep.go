package convert

import (
	"strings"

	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/quant"
)

// keptNames are parts of the names of matrices that llama-quantize leaves alone: norms,
// routers, positions, and small tensors that its runtime reads only as floats.
var keptNames = []string{
	"_norm.weight", "ffn_gate_inp.weight", "ffn_gate_tid2eid.weight", "altup", "laurel", "per_layer_model_proj",
	"position_embd", "token_types.weight", "ssm_conv1d", "shortconv.conv.weight", "indexer.k_proj.weight", "indexer.q_proj.weight",
	"time_mix_first.", "time_mix_w0.", "time_mix_w1.", "time_mix_w2.", "time_mix_v0.", "time_mix_v1.", "time_mix_v2.",
	"time_mix_a0.", "time_mix_a1.", "time_mix_a2.", "time_mix_g1.", "time_mix_g2.",
	"time_mix_decay_w1.", "time_mix_decay_w2.", "time_mix_lerp_fused.", "attn_rel_b.weight",
	"sam.pos_embd", "sam.neck.", "sam.net_", ".rel_pos", ".patch_embd", ".patch_merger", "a.rvq.codebook", "mm.a.code_embd",
}

// floatType returns the type of a tensor that is the same in a file of any type, and whether t is one.
func floatType(src *source.Source, t *source.Tensor) (stored quant.Type, kept bool) {
	kept = t.KeepF32 || t.Rows() <= 1 || !strings.HasSuffix(t.Name, "weight") ||
		containsAny(t.Name, keptNames...)
	if src.File != nil {
		return t.Type, kept
	}
	return quant.F32, kept // as llama.cpp's converter writes, and its runtime expects
}
