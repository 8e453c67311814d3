package finetune

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Step tells of one update of the weights. A loss is the mean cross-entropy of the learnt tokens, in nats.
type Step struct {
	Done  int     `json:"step"`
	Total int     `json:"steps"`
	Loss  float64 `json:"loss"` // of the step's batch, before the update
	// ValidationLoss is measured now and then, and after the last step. Otherwise it is nil.
	ValidationLoss  *float64      `json:"validation_loss,omitempty"`
	TokensPerSecond float64       `json:"tokens_per_second"` // in this step, prompts included
	Left            time.Duration `json:"-"`
}

// train runs the steps that are left, and writes the result.
func (t *trainer) train(ctx context.Context, report *Report) (err error) {
	if report.ValidationBefore, err = t.validate(ctx); err != nil {
		return err
	}
	if t.Resume {
		if report.Resumed, err = t.resume(); err != nil {
			return err
		}
	}
	done, saved, started := report.Resumed, report.Resumed, time.Now()
	defer func() {
		if err != nil && ctx.Err() != nil && done > saved {
			err = errors.Join(err, t.save(context.WithoutCancel(ctx), done))
		}
	}()
	for lastSave := started; done < t.Steps; {
		step, err := t.timedStep(ctx, done)
		if err != nil {
			return fmt.Errorf("step %d: %w", done+1, err)
		}
		if done++; time.Since(lastSave) >= t.SaveEvery && done < t.Steps {
			if err := t.save(ctx, done); err != nil {
				return err
			}
			saved, lastSave = done, time.Now()
		}
		if len(t.data.validation) > 0 && (done%t.stepsBetweenValidations() == 0 || done == t.Steps) {
			if report.ValidationAfter, err = t.validate(ctx); err != nil {
				return err
			}
			step.ValidationLoss = new(report.ValidationAfter)
		}
		if step.Left = time.Since(started) / time.Duration(done-report.Resumed) * time.Duration(t.Steps-done); t.OnStep != nil {
			t.OnStep(step)
		}
	}
	if report.Resumed == t.Steps {
		if report.ValidationAfter, err = t.validate(ctx); err != nil {
			return err
		}
	}
	return t.writeResult(ctx, t.out)
}

func (t *trainer) timedStep(ctx context.Context, done int) (step Step, err error) {
	batch, start, tokens := t.data.batch(done, t.Batch), time.Now(), 0
	for _, s := range batch {
		tokens += s.inputs()
	}
	loss, err := t.step(ctx, batch)
	return Step{Done: done + 1, Total: t.Steps, Loss: loss, TokensPerSecond: float64(tokens) / max(time.Since(start), time.Microsecond).Seconds()}, err
}

// stepsBetweenValidations keeps them to about a twentieth of the time, and to ten in a run.
func (t *trainer) stepsBetweenValidations() int {
	return max(1, t.Steps/10, 8*len(t.data.validation)/t.Batch)
}

// validate returns the loss on what is held out, or 0 if nothing is.
func (t *trainer) validate(ctx context.Context) (loss float64, err error) {
	if len(t.data.validation) > 0 {
		loss, _, err = t.run(ctx, t.measure, t.data.validation)
	}
	return loss, err
}
