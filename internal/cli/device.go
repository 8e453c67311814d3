package cli

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/device"
)

// checkDevice refuses a request that can't be met before any download.
func (m *modelFlags) checkDevice() error {
	name, err := device.ParseName(m.device)
	switch {
	case err != nil:
		return usageError{err}
	case m.gpuLayers < device.AsManyAsFit:
		return usagef("--gpu-layers is a count, or -1 for as many as fit")
	case name.Driver == device.CPU && m.gpuLayers > 0:
		return usagef("--gpu-layers needs a GPU, and --device is cpu")
	case name.Driver != device.CPU && name.Driver != device.Auto:
		_, err = device.Find(name)
	}
	return err
}

// noteDevice tells of a GPU that is in use, or that auto found and could not use.
func (m *modelFlags) noteDevice(info godwit.Info) {
	if info.GPULayers > 0 || info.GPUFailed {
		m.console.notef("[%s]\n", strings.TrimSuffix(info.Device+"; "+info.DeviceReason, "; "))
	}
}

func (r *runner) printDevices() error {
	list, err := godwit.Devices(godwit.Threads(r.model.threads))
	if err != nil {
		return err
	}
	if r.json {
		return printJSON(r.console, list)
	}
	var rows []string
	for _, d := range list.Devices {
		row := d.ID + "\t" + d.Name
		if d.Memory > 0 {
			row += fmt.Sprintf(", %s, %d MiB free", d.Kind, d.Memory>>20)
		}
		rows = append(rows, row)
	}
	return r.printTable(append(rows, "auto\t"+strings.TrimSuffix(list.Auto+", because "+list.Reason, ", because ")))
}

// printTable aligns rows of cells that tabs divide.
func (c *console) printTable(rows []string) error {
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(rows, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

// deviceWork is what a GPU was given for one prompt or token.
type deviceWork struct {
	Dispatches  float64 `json:"dispatches"`
	Submissions float64 `json:"submissions"`
	Uploaded    float64 `json:"bytes_uploaded"`
	Downloaded  float64 `json:"bytes_downloaded"`
	CPUOps      int     `json:"cpu_ops"` // of the model's graph
}

// workBetween returns the mean over count prompts or tokens, or nil if there were none or no GPU.
func workBetween(before, after godwit.DeviceUse, count int) *deviceWork {
	if count == 0 || after.DeviceOps == 0 {
		return nil
	}
	each := func(from, to int64) float64 { return float64(to-from) / float64(count) }
	return &deviceWork{
		each(before.Dispatches, after.Dispatches), each(before.Submissions, after.Submissions),
		each(before.Uploaded, after.Uploaded), each(before.Downloaded, after.Downloaded), after.CPUOps,
	}
}

func (w *deviceWork) line(unit string) string {
	if w == nil {
		return ""
	}
	return fmt.Sprintf("%s: %.4g dispatches, %.3g submissions, %.0f bytes up, %.0f down; %d ops on the CPU\n",
		unit, w.Dispatches, w.Submissions, w.Uploaded, w.Downloaded, w.CPUOps)
}
