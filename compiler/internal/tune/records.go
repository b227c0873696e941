package tune

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/atomicfile"
	"github.com/trivet/trivet/internal/tunefile"
)

type (
	// Machine is where a record was measured.
	Machine = tunefile.Machine
	// Record is the fastest schedule found for one kernel on one machine.
	Record = tunefile.Record
)

// positionOf returns where the record's schedule is among the candidates, or -1.
func positionOf(r *Record, candidates []schedule.Schedule) int {
	var s schedule.Schedule
	decoder := json.NewDecoder(bytes.NewReader(r.Schedule))
	if decoder.DisallowUnknownFields(); decoder.Decode(&s) != nil {
		return -1
	}
	return slices.Index(candidates, s)
}

// Records is a set of records, and the file that keeps it.
type Records struct {
	// Warnings says what the file held that is no record.
	Warnings []string

	path     string
	byKernel map[string][]*Record
	byKey    map[recordKey]*Record
}

type recordKey struct {
	kernel string
	Machine
}

// Open reads the records at path, or makes an empty file there if create is set. With no path they stay in memory.
func Open(path string, create bool) (*Records, error) {
	r := &Records{path: path, byKernel: map[string][]*Record{}, byKey: map[recordKey]*Record{}}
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
	file, err := tunefile.ReadFile(r.path)
	if err != nil {
		return err
	}
	r.Warnings = file.Warnings
	for _, record := range file.Records {
		r.put(record)
	}
	return nil
}

// Len returns the number of records.
func (r *Records) Len() int { return len(r.byKey) }

func (r *Records) put(record *Record) {
	if held := r.find(record.Kernel, record.Machine); held != nil {
		*held = *record
		return
	}
	r.byKey[recordKey{record.Kernel, record.Machine}] = record
	r.byKernel[record.Kernel] = append(r.byKernel[record.Kernel], record)
}

func (r *Records) find(kernel string, machine Machine) *Record {
	return r.byKey[recordKey{kernel, machine}]
}

// Add replaces the record for the same kernel and machine, and saves the file, with what others have added to it.
func (r *Records) Add(record Record) error {
	if err := r.load(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if r.put(&record); r.path == "" {
		return nil
	}
	return atomicfile.Write(r.path, r.write)
}

func (r *Records) write(w io.Writer) error { return tunefile.Write(w, maps.Values(r.byKey)) }

// Choose returns the record to follow and the position of its candidate, or else nothing and the first.
// It takes any record for the target, but prefers one from the same device, then from the same compiler.
func (r *Records) Choose(kernel string, machine Machine, candidates []schedule.Schedule) (Record, int) {
	for _, record := range r.preferred(kernel, machine) {
		if position := positionOf(record, candidates); position >= 0 {
			return *record, position
		}
	}
	return Record{}, 0
}

// Ignored returns the record that Choose would follow if its schedule were a candidate, or nil.
func (r *Records) Ignored(kernel string, machine Machine, candidates []schedule.Schedule) *Record {
	if records := r.preferred(kernel, machine); len(records) > 0 && positionOf(records[0], candidates) < 0 {
		return records[0]
	}
	return nil
}

// preferred returns a kernel's records for the machine's target, the best first.
func (r *Records) preferred(kernel string, machine Machine) []*Record {
	records := slices.DeleteFunc(slices.Clone(r.byKernel[kernel]), func(record *Record) bool { return record.Target != machine.Target })
	distance := func(record *Record) int {
		return 2*differs(record.Device, machine.Device) + differs(record.Compiler, machine.Compiler)
	}
	slices.SortStableFunc(records, func(a, b *Record) int {
		return cmp.Or(distance(a)-distance(b), cmp.Compare(a.Time, b.Time), bytes.Compare(a.Schedule, b.Schedule))
	})
	return records
}

func differs(a, b string) int {
	if a == b {
		return 0
	}
	return 1
}
