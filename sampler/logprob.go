package sampler

import "math"

// A LogProb is the natural logarithm of a token's probability under the model
// itself, before any step of the chain.
type LogProb struct {
	ID      int32   `json:"id"`
	LogProb float32 `json:"logprob"`
}

// TopLogProbs returns the n likeliest tokens, likeliest first. Tokens with a
// logit of -Inf are left out.
func TopLogProbs(logits []float32, n int) ([]LogProb, error) {
	if n <= 0 {
		return nil, nil
	}
	top, err := topK(make([]candidate, 0, min(n, len(logits))), logits, n)
	if err != nil {
		return nil, err
	}
	norm := logSumExp(logits, top[0].logit)
	result := make([]LogProb, len(top))
	for i, c := range top {
		result[i] = LogProb{c.id, float32(float64(c.logit) - norm)}
	}
	return result, nil
}

// LogProbOf returns the log-probability of one token.
func LogProbOf(logits []float32, id int32) (float32, error) {
	if err := checkID(id, len(logits)); err != nil {
		return 0, err
	}
	norm, err := LogSumExp(logits)
	if err != nil {
		return 0, err
	}
	return float32(float64(logits[id]) - norm), nil
}

// LogSumExp returns the number to subtract from logits to get log-probabilities.
func LogSumExp(logits []float32) (float64, error) {
	var buffer [1]candidate
	top, err := topK(buffer[:], logits, 1)
	if err != nil {
		return 0, err
	}
	return logSumExp(logits, top[0].logit), nil
}

func logSumExp(logits []float32, best float32) float64 {
	return float64(best) + math.Log(float64(sumExp(logits, best)))
}
