// Package tunefile reads and writes files of tuning records.
package tunefile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trivet/trivet/internal/hostmem"
)

const (
	formatVersion = 1
	maxFileBytes  = 64 << 20
	maxRecords    = 1 << 19 // more than Write can fit in maxFileBytes
)

var (
	errTooLong = fmt.Errorf("the file is longer than the limit of %d bytes", maxFileBytes)
	errTooMany = fmt.Errorf("the file has more than the limit of %d records", maxRecords)
)

// Machine is where a record was measured.
type Machine struct {
	Target   string `json:"target"`
	Device   string `json:"device"`
	Compiler string `json:"compiler"`
}

// Record is the fastest schedule found for one kernel on one machine.
type Record struct {
	Kernel string `json:"kernel"` // a hash of what it computes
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

// File is what a file holds.
type File struct {
	Records []*Record
	// Warnings says what was left out of Records.
	Warnings []string
}

// ReadFile reads a file of any version up to this release's, in UTF-8 or, after a byte order mark, in UTF-16.
func ReadFile(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read tuning records: %w", err)
	}
	defer file.Close()
	contents, err := read(file)
	if err != nil {
		return nil, fmt.Errorf("read tuning records: %s: %w", path, err)
	}
	return contents, nil
}

func read(file *os.File) (*File, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxFileBytes {
		return nil, errTooLong
	}
	text, err := hostmem.ReadAll(io.LimitReader(file, maxFileBytes+1), int(info.Size()))
	if err != nil {
		return nil, err
	}
	return parse(text)
}

func parse(text []byte) (*File, error) {
	const objectsPerRecord = 2 // itself and its schedule
	switch {
	case len(text) > maxFileBytes:
		return nil, errTooLong
	case bytes.Count(text, []byte("{")) > 1+objectsPerRecord*maxRecords: // far quicker than parsing
		return nil, errTooMany
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return &File{}, err
	}
	var document struct {
		Version int  `json:"trivet_tuning"`
		Records list `json:"records"`
	}
	err = json.Unmarshal(text, &document)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), err)
	}
	switch {
	case document.Version > formatVersion:
		return nil, fmt.Errorf("the format is version %d, and this release reads up to %d: upgrade Trivet", document.Version, formatVersion)
	case err == nil && document.Version < 1:
		return nil, errors.New(`it has no "trivet_tuning" version, so it is some other file: give another path`)
	case err != nil || document.Records.err != nil:
		return nil, fmt.Errorf("%w: mend the file, or delete it and tune again", cmp.Or(err, document.Records.err))
	}
	file := &File{Records: document.Records.whole}
	if lacking := document.Records.read - len(file.Records); lacking > 0 {
		file.Warnings = []string{fmt.Sprintf(`ignored %d of %d tuning records, for lack of a "kernel" or a "target"`, lacking, document.Records.read)}
	}
	return file, nil
}

// list decodes records one by one, so that it can stop at the limit.
type list struct {
	whole []*Record
	read  int
	err   error // held back until the version is known, which may follow the records
}

func (l *list) UnmarshalJSON(text []byte) error {
	if l.err == nil && string(text) != "null" {
		l.err = l.decode(json.NewDecoder(bytes.NewReader(text)))
	}
	return nil
}

func (l *list) decode(decoder *json.Decoder) error {
	if open, err := decoder.Token(); err != nil || open != json.Delim('[') {
		return errors.New(`"records" is not a list`)
	}
	for decoder.More() {
		if l.read++; l.read > maxRecords {
			return errTooMany
		}
		record := new(Record)
		if err := decoder.Decode(record); err != nil {
			return fmt.Errorf("record %d: %w", l.read, err)
		}
		if record.Kernel != "" && record.Target != "" {
			l.whole = append(l.whole, record)
		}
	}
	return nil
}

// Write puts each record on a line, in order, so that the file diffs and merges well.
func Write(w io.Writer, records iter.Seq[*Record]) error {
	var lines [][]byte
	for record := range records {
		line, err := json.Marshal(record)
		if err != nil {
			return err
		}
		lines = append(lines, line)
	}
	slices.SortFunc(lines, bytes.Compare)
	text := fmt.Appendf(nil, "{\"trivet_tuning\": %d, \"records\": [\n%s\n]}\n", formatVersion, bytes.Join(lines, []byte(",\n")))
	if len(text) > maxFileBytes {
		return fmt.Errorf("the records would pass the limit of %d bytes: start another file", maxFileBytes)
	}
	_, err := w.Write(text)
	return err
}
