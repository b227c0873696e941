package tune

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/atomicfile"
)

const (
	formatVersion = 1
	maxFileBytes  = 64 << 20
)

// Machine is where a record was measured.
type Machine struct {
	Target   string `json:"target"`
	Device   string `json:"device"`
	Compiler string `json:"compiler"`
}

// Record is the fastest schedule found for one kernel on one machine.
type Record struct {
	Kernel string `json:"kernel"` // its Key
	Note   string `json:"note"`   // describes the kernel to people
	Machine
	// Schedule stays text, so that fields which only another release knows are kept, and never misread.
	Schedule json.RawMessage `json:"schedule"`
	// Time and Untuned are the nanoseconds that Schedule and the cost model's choice took.
	Time    int64 `json:"time_ns"`
	Untuned int64 `json:"untuned_ns"`
	// Tried counts the leading candidates that were dealt with, of all Candidates. A search goes on from there.
	Tried      int `json:"tried"`
	Candidates int `json:"candidates"`
}

// position returns where the record's schedule is among the candidates, or -1.
func (r *Record) position(candidates []schedule.Schedule) int {
	var s schedule.Schedule
	decoder := json.NewDecoder(bytes.NewReader(r.Schedule))
	if decoder.DisallowUnknownFields(); decoder.Decode(&s) != nil {
		return -1
	}
	return slices.Index(candidates, s)
}

// Records is a set of records, and the file that keeps it.
type Records struct {
	path     string
	byKernel map[string][]Record
}

type document struct {
	Version int      `json:"trivet_tuning"`
	Records []Record `json:"records"`
}

// Open reads the records at path, or makes an empty file there if create is set. With no path they stay in memory.
func Open(path string, create bool) (*Records, error) {
	r := &Records{path: path, byKernel: map[string][]Record{}}
	if path == "" {
		return r, nil
	}
	err := r.load()
	if create && errors.Is(err, fs.ErrNotExist) {
		err = atomicfile.Write(path, r.write)
	}
	return r, err
}

func (r *Records) load() error {
	file, err := os.Open(r.path)
	if err != nil {
		return fmt.Errorf("read tuning records: %w", err)
	}
	defer file.Close()
	records, err := read(file)
	if err != nil {
		return fmt.Errorf("read tuning records: %s: %w", r.path, err)
	}
	for _, record := range records {
		r.put(record)
	}
	return nil
}

func read(from io.Reader) ([]Record, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(from, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileBytes+1))
	switch {
	case err != nil || len(bytes.TrimSpace(text)) == 0:
		return nil, err
	case len(text) > maxFileBytes:
		return nil, fmt.Errorf("the file is longer than the limit of %d bytes", maxFileBytes)
	}
	var d document
	err = json.Unmarshal(text, &d)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), err)
	}
	switch {
	case d.Version > formatVersion:
		return nil, fmt.Errorf("the format is version %d, and this release reads up to %d: upgrade Trivet", d.Version, formatVersion)
	case err != nil:
		return nil, fmt.Errorf("%w: mend the file, or delete it and tune again", err)
	case d.Version < 1:
		return nil, errors.New(`it has no "trivet_tuning" version, so it is some other file: give another path`)
	}
	return d.Records, nil
}

func (r *Records) put(record Record) {
	if held := r.find(record.Kernel, record.Machine); held != nil {
		*held = record
	} else {
		r.byKernel[record.Kernel] = append(r.byKernel[record.Kernel], record)
	}
}

func (r *Records) find(kernel string, machine Machine) *Record {
	at := slices.IndexFunc(r.byKernel[kernel], func(record Record) bool { return record.Machine == machine })
	if at < 0 {
		return nil
	}
	return &r.byKernel[kernel][at]
}

// Add replaces the record for the same kernel and machine, and saves the file, with what others have added to it.
func (r *Records) Add(record Record) error {
	if err := r.load(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if r.put(record); r.path == "" {
		return nil
	}
	return atomicfile.Write(r.path, r.write)
}

// write puts each record on a line, in order, so that the file diffs and merges well.
func (r *Records) write(w io.Writer) error {
	var lines [][]byte
	for _, records := range r.byKernel {
		for _, record := range records {
			line, err := json.Marshal(record)
			if err != nil {
				return err
			}
			lines = append(lines, line)
		}
	}
	slices.SortFunc(lines, bytes.Compare)
	_, err := fmt.Fprintf(w, "{\"trivet_tuning\": %d, \"records\": [\n%s\n]}\n", formatVersion, bytes.Join(lines, []byte(",\n")))
	return err
}

// Choose returns the record to follow and the position of its candidate, or else nothing and the first.
// It takes any record for the target, but prefers one from the same device, then from the same compiler.
func (r *Records) Choose(kernel string, machine Machine, candidates []schedule.Schedule) (Record, int) {
	usable := slices.DeleteFunc(slices.Clone(r.byKernel[kernel]), func(record Record) bool {
		return record.Target != machine.Target || record.position(candidates) < 0
	})
	if len(usable) == 0 {
		return Record{}, 0
	}
	distance := func(record Record) int {
		return 2*differs(record.Device, machine.Device) + differs(record.Compiler, machine.Compiler)
	}
	best := slices.MinFunc(usable, func(a, b Record) int {
		return cmp.Or(distance(a)-distance(b), cmp.Compare(a.Time, b.Time), bytes.Compare(a.Schedule, b.Schedule))
	})
	return best, best.position(candidates)
}

func differs(a, b string) int {
	if a == b {
		return 0
	}
	return 1
}
