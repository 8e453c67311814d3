package sampler

import (
	"encoding/json"
	"math"
	"os"
	"testing"
)

// reference is what testdata/record.py wrote.
type reference struct {
	Logits    []float32
	History   []int32
	Best      []int32
	LogSumExp float64
	Cases     []struct {
		Name          string
		Changes       json.RawMessage // to the default Config
		Probabilities map[int32]float64
	}
}

func loadReference(t *testing.T) (ref reference) {
	t.Helper()
	data, err := os.ReadFile("testdata/llamacpp.json")
	if err == nil {
		err = json.Unmarshal(data, &ref)
	}
	if err != nil || len(ref.Cases) == 0 {
		t.Fatalf("%d cases: %v", len(ref.Cases), err)
	}
	return ref
}

// near is false for NaN.
func near(got, want, tolerance float64) bool { return math.Abs(got-want) <= tolerance }

func TestMatchesLlamaCpp(t *testing.T) {
	ref := loadReference(t)
	for _, c := range ref.Cases {
		t.Run(c.Name, func(t *testing.T) {
			config := seeded(1)
			if err := json.Unmarshal(c.Changes, &config); err != nil {
				t.Fatal(err)
			}
			s := mustNew(t, config, len(ref.Logits))
			const draws = 4000
			counts := map[int32]float64{}
			for position := range draws {
				id, err := s.Sample(ref.Logits, ref.History, position, nil)
				if err != nil || c.Probabilities[id] == 0 {
					t.Fatalf("drew %d, %v; llama.cpp never draws it", id, err)
				}
				counts[id]++
			}
			for id, p := range c.Probabilities {
				if deviation := math.Sqrt(draws * p * (1 - p)); !near(counts[id], draws*p, 4*deviation+2) {
					t.Errorf("drew token %d %v times, want about %.1f", id, counts[id], draws*p)
				}
			}
			if n := len(c.Probabilities); n > 1 && n < len(ref.Logits) {
				checkCandidates(t, s.candidates, c.Probabilities)
			}
		})
	}
}

// checkCandidates sees what counting draws can't: the exact edge of each cut.
func checkCandidates(t *testing.T, got []candidate, want map[int32]float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("kept %d tokens, want %d", len(got), len(want))
	}
	total := 0.0
	for _, c := range got {
		total += c.weight
	}
	for _, c := range got {
		if p := want[c.id]; !near(c.weight/total, p, 2e-5*p) {
			t.Errorf("token %d has probability %v, want %v", c.id, c.weight/total, p)
		}
	}
}

func TestLogProbs(t *testing.T) {
	ref := loadReference(t)
	if got, err := LogSumExp(ref.Logits); err != nil || !near(got, ref.LogSumExp, 1e-5) {
		t.Errorf("LogSumExp = %v, %v; want %v", got, err, ref.LogSumExp)
	}
	top, err := TopLogProbs(ref.Logits, len(ref.Best))
	if err != nil || len(top) != len(ref.Best) {
		t.Fatal(top, err)
	}
	for i, id := range ref.Best {
		want := float64(ref.Logits[id]) - ref.LogSumExp
		if top[i].ID != id || !near(float64(top[i].LogProb), want, 1e-5) {
			t.Errorf("rank %d is %v, want token %d at %v", i, top[i], id, want)
		}
		if got, err := LogProbOf(ref.Logits, id); err != nil || got != top[i].LogProb {
			t.Errorf("LogProbOf(%d) = %v, %v; want %v", id, got, err, top[i].LogProb)
		}
	}
	if top, err := TopLogProbs([]float32{negativeInf, 1e30}, math.MaxInt); err != nil || len(top) != 1 || top[0] != (LogProb{1, 0}) {
		t.Errorf("with one possible token: %v, %v", top, err)
	}
	if _, err := LogProbOf(ref.Logits, int32(len(ref.Logits))); err == nil {
		t.Error("an id past the logits was accepted")
	}
}
