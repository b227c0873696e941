package command

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/trivet/trivet/opspec"
)

// Measurement is what became of one action of a spec on one target.
type Measurement struct {
	Action   opspec.Kind `json:"action"`
	Operator string      `json:"operator"`
	Output   string      `json:"output"`
	Target   string      `json:"target"`
	Device   string      `json:"device,omitzero"`
	*Speed
	NotTimed string   `json:"not_timed,omitzero"` // why there is no Speed
	Check    *Checked `json:"check,omitzero"`

	Flops int64 `json:"flops"`
	Bytes int64 `json:"bytes"` // of the inputs and the output

	Schedules   []Schedule   `json:"schedules"`
	Launches    []Launch     `json:"kernels"`
	CodeBytes   int          `json:"code_bytes,omitzero"`
	CodeObjects []CodeObject `json:"code_objects,omitzero"`
}

// Speed is the time of all the kernels together.
type Speed struct {
	MedianMS float64 `json:"median_ms"`
	MinMS    float64 `json:"min_ms"`
	MaxMS    float64 `json:"max_ms"`
	Runs     int     `json:"runs"`
	GFLOPS   float64 `json:"gflop_per_s"`
	GBPS     float64 `json:"gb_per_s"`
}

// Checked says how many elements were compared with the interpreter's, and their largest error.
type Checked struct {
	Elements int     `json:"elements"`
	Of       int     `json:"of"`
	Error    float64 `json:"error"`
}

// Schedule is how one tensor is computed.
type Schedule struct {
	Kernel     string          `json:"computes"`
	Schedule   json.RawMessage `json:"schedule"`
	Tried      int             `json:"tried"`
	Candidates int             `json:"candidates"`
}

// Launch is one kernel's sizes. On the CPU, a block is a task for one thread.
type Launch struct {
	Name       string `json:"name"`
	Blocks     int64  `json:"blocks"`
	Threads    int    `json:"threads"`
	LocalBytes int64  `json:"local_bytes"`
}

// Print writes the line that MIGraphX's driver would or, if nothing was timed, the code's resources.
func (m *Measurement) Print(w io.Writer) error {
	table := newTable(w)
	if m.Speed != nil {
		fmt.Fprintf(table, "%s: %sms\n", m.subject(), humanize.FtoaWithDigits(m.MedianMS, 6))
	} else {
		m.printResources(table)
	}
	if m.Action == opspec.CompileOp {
		fmt.Fprintln(table)
	}
	return table.Flush()
}

func (m *Measurement) subject() string {
	switch m.Action {
	case opspec.PrecompileOp:
		return m.Operator
	case opspec.RunOp:
		return m.Operator + " -> " + m.Output
	}
	vendor := "gpu"
	if strings.HasPrefix(m.Target, "cpu") {
		vendor = "cpu"
	}
	objects := make([]string, len(m.Launches))
	for i, l := range m.Launches {
		objects[i] = fmt.Sprintf("%s::code_object[code_object=%d,symbol_name=%s,global=%d,local=%d,]",
			vendor, m.CodeBytes, l.Name, l.Blocks*int64(l.Threads), l.Threads)
	}
	return strings.Join(objects, ", ") + " -> " + m.Output
}

func (m *Measurement) printResources(w io.Writer) {
	fmt.Fprintf(w, "%s: compiled for %s, %s", m.subject(), m.Target, humanize.IBytes(uint64(m.CodeBytes)))
	if m.Check != nil {
		fmt.Fprintf(w, ", and right on %s", m.Device)
	}
	fmt.Fprintf(w, "; nothing was timed: %s\n", m.NotTimed)
	fmt.Fprintln(w, "  kernel\tblocks\tthreads\tdynamic shared memory")
	for _, l := range m.Launches {
		fmt.Fprintf(w, "  %s\t%d\t%d\t%d\n", l.Name, l.Blocks, l.Threads, l.LocalBytes)
	}
	for _, object := range m.CodeObjects {
		object.print(w)
	}
}
