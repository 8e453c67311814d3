package cli

import (
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/godwit/godwit"
)

// progress shows a bar for each task in turn. Where stderr is no terminal it writes
// a line for each instead, and one now and then with the time left.
type progress struct {
	console *console
	task    string
	bar     *progressbar.ProgressBar

	started, noted time.Time
}

const noteEvery = 15 * time.Second

func (p *progress) update(task string, done, total int64, inBytes bool) {
	if task != p.task {
		p.finish()
		p.started, p.noted = time.Now(), time.Now()
		if p.task = task; !p.console.showsProgress {
			p.console.notef("%s\n", task)
		} else if total > 0 {
			p.bar = progressbar.NewOptions64(total,
				progressbar.OptionSetWriter(p.console.stderr), progressbar.OptionSetDescription(task),
				progressbar.OptionShowBytes(inBytes), progressbar.OptionShowCount(), progressbar.OptionFullWidth(),
				progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		}
	}
	if p.bar != nil {
		_ = p.bar.Set64(done) // a bar that can't be drawn stops nothing
	} else if time.Since(p.noted) >= noteEvery && 0 < done && done < total {
		p.noted = time.Now()
		left := time.Duration(float64(time.Since(p.started)) * float64(total-done) / float64(done))
		p.console.notef("%s: %d%%, %s left\n", task, 100*done/total, left.Round(time.Second))
	}
}

// ofFetching returns the option that shows downloads and conversions.
func (p *progress) ofFetching() godwit.OpenOption {
	return godwit.OnProgress(func(f godwit.Progress) { p.update(f.Stage+" "+f.Name, f.Done, f.Total, true) })
}

// clear takes the bar off the screen until the next update, to make room for other output.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

func (p *progress) finish() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
	p.bar = nil
}
