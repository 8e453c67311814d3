package calibrate

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/linalg"
	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/quant"
)

const testRows, testColumns, testTokens = 70, 256, 2048

var blockTypes = []quant.Type{quant.Q4_0, quant.Q4_1, quant.Q5_0, quant.Q5_1, quant.Q8_0, quant.Q4_K, quant.Q5_K, quant.Q6_K, quant.IQ4_NL, quant.IQ4_XS}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func gaussians(seed uint64, n int) []float32 {
	rng, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, n)
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	return values
}

// correlated returns inputs whose columns are mostly copies of 20, scattered over the blocks.
func correlated(seed uint64, tokens int) []float32 {
	x, causes := gaussians(seed, tokens*testColumns), gaussians(seed+1, tokens*20)
	for i := range x {
		x[i] = 0.3*x[i] + causes[i/testColumns*20+i%testColumns*7%20]
	}
	return x
}

// outputs returns x·wᵀ.
func outputs(x, w []float32) (y []float32) {
	for token := range slices.Chunk(x, testColumns) {
		for row := range slices.Chunk(w, testColumns) {
			var sum float64
			for i := range row {
				sum += float64(token[i]) * float64(row[i])
			}
			y = append(y, float32(sum))
		}
	}
	return y
}

func distance(a, b []float32) (squared float64) {
	for i := range a {
		squared += math.Pow(float64(a[i])-float64(b[i]), 2)
	}
	return squared
}

func decoded(t *testing.T, as quant.Type, blocks []byte) []float32 {
	values := make([]float32, testRows*testColumns)
	must(t, quant.Decode(as, values, blocks))
	return values
}

// rounded calibrates w on inputs y, whose probe has a drift, and decodes the blocks.
func rounded(t *testing.T, as quant.Type, w, y, drift []float32) []float32 {
	tensor := source.Vector("w", w)
	tensor.Shape = []int{testRows, testColumns}
	plan := &convert.Plan{Metadata: new(gguf.Metadata), Steps: []convert.Step{{Tensor: tensor, Type: as}}}
	d, err := newDraft(t.Context(), plan, t.TempDir(), nil)
	must(t, err)
	c := &calibration{Space: linalg.NewSpace(t.Context(), 2), draft: d, rounders: make([]*rounder, 2)}
	defer func() { must(t, c.Close()); must(t, d.close()) }()

	const half = testTokens / 2
	probes, ones := len(drift)/testTokens, slices.Repeat([]float32{1}, half)
	s := statistics{gram: c.NewUpper(testColumns), ofSum: probes == testRows, tokens: testTokens}
	for i := range 2 {
		inputs, drifts, cross := c.New(half, testColumns), c.New(half, probes), c.New(testColumns, probes)
		c.Load(inputs, y[i*half*testColumns:], ones)
		c.Load(drifts, drift[i*half*probes:], ones)
		c.AddProduct(s.gram, inputs, inputs)
		c.AddProduct(cross, inputs, drifts)
		s.drifts = append(s.drifts, cross)
	}
	c.roundMatrix("w", c.newFeedback(s, []string{"w"}))
	must(t, c.Err())
	blocks, err := d.supply(t.Context(), plan.Steps[0])
	must(t, err)
	return decoded(t, as, blocks)
}

func TestFeedbackCutsTheErrorOfEveryType(t *testing.T) {
	w, y, fresh := gaussians(1, testRows*testColumns), correlated(2, testTokens), correlated(4, 100)
	want := outputs(fresh, w)
	for _, as := range blockTypes {
		blocks := make([]byte, as.RowBytes(len(w)))
		must(t, quant.Encode(as, blocks, w))
		plain := distance(outputs(fresh, decoded(t, as, blocks)), want)
		if got := distance(outputs(fresh, rounded(t, as, w, y, make([]float32, len(y)))), want); !(got < 0.3*plain) {
			t.Errorf("%s: the outputs have %.2f of plain rounding's error", as, got/plain)
		}
	}
}

func TestCorrectionFollowsDriftAndIgnoresNoise(t *testing.T) {
	w, y, fresh := gaussians(1, testRows*testColumns), correlated(2, testTokens), correlated(4, 100)
	times := func(factor float32, x []float32) []float32 {
		x = slices.Clone(x)
		for i := range x {
			x[i] *= factor
		}
		return x
	}
	plain := outputs(fresh, w)
	for name, drift := range map[string][]float32{"input": times(0.1, y), "sum": times(0.1, outputs(y, w))} {
		want := times(1+0.1*trust, plain)
		if got := distance(outputs(fresh, rounded(t, quant.Q8_0, w, y, drift)), want); !(got < 0.1*distance(plain, want)) {
			t.Errorf("%s: %.3f of the correction's energy is missing", name, got/distance(plain, want))
		}
	}
	// Least squares would move each output by a variance of columns/tokens.
	fitted := trust * trust * float64(len(plain)) * testColumns / testTokens
	if got := distance(outputs(fresh, rounded(t, quant.Q8_0, w, y, gaussians(9, testTokens*testRows))), plain); !(got < 0.1*fitted) {
		t.Errorf("%.2f of the noise was fitted", got/fitted)
	}
}

func TestDegenerateWeightsAndInputs(t *testing.T) {
	w := gaussians(1, testRows*testColumns)
	for row, value := range []float32{0, 0.5, -0.5, 1e-40, 1e-7} {
		copy(w[row*testColumns:], slices.Repeat([]float32{value}, testColumns))
	}
	for name, y := range map[string][]float32{"zero": make([]float32, testTokens*testColumns), "constant": slices.Repeat([]float32{3}, testTokens*testColumns)} {
		for _, as := range blockTypes {
			got := rounded(t, as, w, y, make([]float32, len(y)))
			if flat := 5 * testColumns; !(distance(got[:flat], w[:flat]) < 0.001*distance(w[:flat], make([]float32, flat))) || !(distance(got, w) < 0.02*float64(len(w))) {
				t.Errorf("%s, %s inputs: the errors are %g in the flat rows and %g in all", as, name, distance(got[:flat], w[:flat]), distance(got, w))
			}
		}
	}
}

func TestExcerptsCoverAText(t *testing.T) {
	got := excerpts(strings.Repeat("é", 50001)+strings.Repeat("界", 50001), 1000)
	if len(got) > 1000 || len(got) < 700 || !utf8.ValidString(got) || !strings.HasPrefix(got, "é") || !strings.HasSuffix(got, "界") {
		t.Errorf("got %q", got)
	}
}
