package quantize

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/store"
	"github.com/godwit/godwit/quant"
)

// Options adjust [File]. The zero value is the default.
type Options struct {
	// Threads defaults to the CPUs that the process may use.
	Threads int
	// Imatrix is the path of an importance matrix from llama-imatrix, in either of its formats.
	Imatrix string
	// Calibrate, if not nil, runs the model, and rounds so that errors cancel.
	Calibrate *Calibration
	// TensorTypes come before the file type's mix. The first that matches a matrix counts.
	TensorTypes []TensorType
	// Pure gives every matrix the file's base type, with no mix.
	Pure bool
	// AllowRequantize accepts a model that is already quantized.
	AllowRequantize bool
	// DryRun makes the report and writes nothing.
	DryRun bool
	// Force replaces an output that exists, unless it is an input.
	Force bool
	// CacheDir is where downloads and unpacked files are kept. The default is GODWIT_CACHE, or else the user's cache folder.
	CacheDir string
	// Progress, if set, is called on the caller's goroutine.
	Progress func(Progress)
}

// A TensorType gives a type to the matrices whose GGUF names contain a match of a regular expression.
type TensorType struct {
	Pattern string
	Type    quant.Type
}

// Progress says how far one Stage is with the file Name. Done and Total count bytes in the stages
// named here, and steps in those of calibration.
type Progress = store.Progress

// Values of Progress.Stage.
const (
	StageDownload = store.StageDownload
	StageUnpack   = store.StageUnpack
	StageQuantize = "quantize"
)

func (o Options) recipe(fileType string) (r convert.Recipe, err error) {
	r = convert.Recipe{Pure: o.Pure, AllowRequantize: o.AllowRequantize, Weighted: o.Imatrix != "" || o.Calibrate != nil}
	if r.Type, err = convert.ParseFileType(fileType); err != nil {
		return r, err
	}
	switch {
	case o.Threads < 0:
		return r, fmt.Errorf("the thread count is %d; it can't be negative", o.Threads)
	case o.Imatrix != "" && o.Calibrate != nil:
		return r, errors.New("calibration measures importance by itself, and takes no imatrix")
	}
	for _, t := range o.TensorTypes {
		pattern, err := regexp.Compile(t.Pattern)
		if err := errors.Join(err, t.Type.CheckEncodable()); err != nil {
			return r, err
		}
		r.Overrides = append(r.Overrides, convert.Override{Pattern: pattern, Type: t.Type})
	}
	return r, o.Calibrate.check()
}
