package finetune

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/quant"
)

// A checkpoint is a GGUF file of the parameters, and of the optimizer's state as one tensor.
const (
	checkpointVersion = 1

	keyPrefix = "godwit.checkpoint."
	stateName = "optimizer"
)

// CheckpointOf returns the path of the checkpoint for an output.
func CheckpointOf(out string) string { return out + ".checkpoint" }

// A setting is something that a run must have in common with the one that it resumes.
type setting struct{ name, value string }

func (j *job) settings() []setting {
	hash := sha256.New()
	for _, s := range slices.Concat(j.data.training, []sequence{{}}, j.data.validation) {
		_ = errors.Join( // a hash takes everything
			binary.Write(hash, binary.LittleEndian, int64(len(s.tokens))),
			binary.Write(hash, binary.LittleEndian, s.tokens),
			binary.Write(hash, binary.LittleEndian, s.learnt))
	}
	return []setting{
		{"model", j.info.Fingerprint}, {"full", fmt.Sprint(j.Full)}, {"rank", fmt.Sprint(j.Rank)}, {"alpha", fmt.Sprint(j.Alpha)},
		{"seed", fmt.Sprint(j.Seed)}, {"in_order", fmt.Sprint(j.InOrder)}, {"data", fmt.Sprintf("%x", hash.Sum(nil)[:16])},
		{"batch", fmt.Sprint(j.Batch)}, {"steps", fmt.Sprint(j.Steps)},
		{"learning_rate", fmt.Sprint(j.LearningRate)}, {"weight_decay", fmt.Sprint(j.WeightDecay)},
	}
}

func (t *trainer) values() (count int) {
	for _, p := range t.parameters {
		count += p.Bytes() / 4
	}
	return count
}

func (t *trainer) stateHeader() *gguf.Tensor {
	return &gguf.Tensor{Name: stateName, Type: quant.F32, Shape: []int{1 + 2*t.values()}}
}

// save records that some steps are done.
func (t *trainer) save(ctx context.Context, done int) error {
	meta := new(gguf.Metadata)
	meta.Set("general.type", gguf.ValueOf("checkpoint"))
	meta.Set(keyPrefix+"version", gguf.ValueOf(uint32(checkpointVersion)))
	meta.Set(keyPrefix+"done", gguf.ValueOf(uint32(done)))
	for _, s := range t.identity {
		meta.Set(keyPrefix+s.name, gguf.ValueOf(s.value))
	}
	return writeGGUF(ctx, CheckpointOf(t.out), meta, t.parameters, []*gguf.Tensor{t.stateHeader()}, t.optimizer.Save)
}

// resume loads the checkpoint if there is one, and returns how many steps are done.
func (t *trainer) resume() (done int, err error) {
	path := CheckpointOf(t.out)
	file, err := gguf.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	if done, err = t.checkSameRun(file.Metadata); err == nil {
		err = fault.Guard(func() error { return t.restore(file) })
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return 0, fmt.Errorf("can't resume from %s: %w", path, err)
	}
	return done, nil
}

func (t *trainer) checkSameRun(meta *gguf.Metadata) (done int, err error) {
	if version, err := meta.Int(keyPrefix + "version"); err != nil {
		return 0, errors.New("it is no checkpoint")
	} else if version != checkpointVersion {
		return 0, fmt.Errorf("it has version %d, and this release reads %d", version, checkpointVersion)
	}
	for _, s := range t.identity {
		if saved, _ := meta.String(keyPrefix + s.name); saved != s.value {
			return 0, fmt.Errorf("it is of another run: %s was %s, and is now %s", s.name, saved, s.value)
		}
	}
	steps, err := meta.Int(keyPrefix + "done")
	if err == nil && (steps < 0 || steps > int64(t.Steps)) {
		err = fmt.Errorf("it has done %d of %d steps", steps, t.Steps)
	}
	return int(steps), err
}

func (t *trainer) restore(file *gguf.File) error {
	dataOf := func(want *gguf.Tensor) ([]byte, error) {
		got, ok := file.Tensor(want.Name)
		if !ok || got.Type != want.Type || !slices.Equal(got.Shape, want.Shape) {
			return nil, fmt.Errorf("it has no tensor %s of %s %v", want.Name, want.Type, want.Shape)
		}
		return got.Data, nil
	}
	for _, p := range t.parameters {
		data, err := dataOf(headerOf(p))
		if err == nil {
			err = p.Buffer.Write(0, data)
		}
		if err != nil {
			return err
		}
	}
	state, err := dataOf(t.stateHeader())
	if err != nil {
		return err
	}
	return t.optimizer.Load(bytes.NewReader(state))
}
