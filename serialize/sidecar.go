package serialize

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/trivet/trivet/internal/atomicfile"
	"github.com/trivet/trivet/internal/hostmem"
)

const sidecarSuffix = ".tvm_meta.json"

// SidecarPath returns where the function table of a code file is kept: beside it, with the extension
// .tvm_meta.json. So k.hsaco and k.ptx share one, as in TVM.
func SidecarPath(path string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + sidecarSuffix
}

// ReadDeviceCodeFile reads a code file and its sidecar. With no sidecar, the result has no functions.
func ReadDeviceCodeFile(path, format string) (*DeviceCode, error) {
	code, err := hostmem.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(code) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	d := &DeviceCode{Format: format, Code: code}
	sidecar := SidecarPath(path)
	text, err := atomicfile.Pair{Main: path, Sidecar: sidecar}.ReadSidecar(code)
	if errors.Is(err, fs.ErrNotExist) {
		return d, nil
	}
	if err != nil {
		return nil, err
	}
	if err := d.parseSidecar(text); err != nil {
		return nil, fmt.Errorf("read the function table %s: %w", sidecar, err)
	}
	return d, nil
}

// ReadSidecarFile reads a function table alone, without the code that it is for.
func ReadSidecarFile(path string) ([]FunctionInfo, error) {
	text, err := hostmem.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var d DeviceCode
	if err := d.parseSidecar(text); err != nil {
		return nil, fmt.Errorf("read the function table %s: %w", path, err)
	}
	return d.Functions, nil
}

// WriteFile writes the code to path, and the function table to its sidecar. If it fails or is killed,
// [ReadDeviceCodeFile] still reads the old code with the old table.
func (d *DeviceCode) WriteFile(path string) error {
	if err := d.Validate(); err != nil {
		return err
	}
	for _, f := range d.Functions {
		if !utf8.ValidString(f.Name) {
			return fmt.Errorf("the name of function %q is not UTF-8, so JSON cannot hold it", f.Name)
		}
	}
	return atomicfile.Pair{Main: path, Sidecar: SidecarPath(path)}.Write(d.Code, d.sidecar())
}

// checkSidecarSize counts punctuation, which is many times quicker than parsing and allocates nothing.
// Only names that hold a million braces or commas could mislead it.
func checkSidecarSize(text []byte) error {
	const (
		outerObjects     = 2 // the file and its table
		commasBesideArgs = 8 // at most so many stand between the fields of a function
		copiesOfText     = 4 // while it is parsed
		bytesPerValue    = 32
	)
	objects, commas := bytes.Count(text, []byte("{")), bytes.Count(text, []byte(","))
	switch {
	case objects > outerObjects+maxFunctions:
		return errTooManyFunctions
	case commas > commasBesideArgs*objects+2*min(objects*maxFunctionArgs, maxTableArgs): // a type and an extra tag for each
		return errTooManyArgs
	}
	for list := range bytes.SplitSeq(text, []byte("]")) {
		if len(list) > maxFunctionArgs && bytes.Count(list, []byte(",")) > maxFunctionArgs+commasBesideArgs {
			return errTooManyArgs
		}
	}
	return hostmem.Check(copiesOfText*len(text) + bytesPerValue*commas)
}

func (d *DeviceCode) parseSidecar(text []byte) error {
	if err := checkSidecarSize(text); err != nil {
		return err
	}
	var file struct {
		Table json.RawMessage `json:"func_info"`
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &file); err != nil {
		return err
	}
	// Tokens keep the functions in order, which a map would lose.
	table := json.NewDecoder(bytes.NewReader(file.Table))
	if open, err := table.Token(); err != nil || open != json.Delim('{') {
		return errors.New(`it has no object named "func_info"`)
	}
	for table.More() {
		if err := d.parseSidecarEntry(table); err != nil {
			return err
		}
	}
	newSeparator := bytes.Contains(text, []byte(",\n")) || bytes.Contains(text, []byte(",\r\n"))
	if newSeparator && (d.variant == tableV021 || len(d.Functions) == 0) {
		d.variant = tableV024
	}
	return d.validateTable()
}

func (d *DeviceCode) parseSidecarEntry(table *json.Decoder) error {
	key, err := table.Token()
	if err != nil {
		return err
	}
	var entry struct {
		Name         string   `json:"name"`
		ArgTypes     []string `json:"arg_types"`
		OldTags      []string `json:"thread_axis_tags"`
		Tags         []string `json:"launch_param_tags"`
		ArgExtraTags []int32  `json:"arg_extra_tags"`
	}
	if err := table.Decode(&entry); err != nil {
		return fmt.Errorf("function %q: %w", key, err)
	}
	switch {
	case key != entry.Name:
		return fmt.Errorf("function %q has the name %q: they must be the same", key, entry.Name)
	case entry.ArgTypes == nil:
		return fmt.Errorf(`function %q has no "arg_types"`, key)
	case entry.OldTags != nil && entry.Tags != nil:
		return fmt.Errorf(`function %q has both "thread_axis_tags" and "launch_param_tags": keep one`, key)
	case entry.ArgExtraTags != nil:
		d.variant = tableV021
	case entry.Tags != nil:
		d.variant = max(d.variant, tableV08)
	}
	d.Functions = append(d.Functions, FunctionInfo{
		Name:         entry.Name,
		ArgTypes:     append([]string(nil), entry.ArgTypes...),
		LaunchTags:   append(append([]string(nil), entry.OldTags...), entry.Tags...),
		ArgExtraTags: append([]int32(nil), entry.ArgExtraTags...),
	})
	return nil
}

// sidecar lays the table out as TVM's two JSON writers do, which encoding/json cannot.
func (d *DeviceCode) sidecar() []byte {
	variant := d.variantToWrite()
	layout := sidecarLayout{modern: variant >= tableV024}
	tagKey := `"launch_param_tags": `
	if variant == tableV06 {
		tagKey = `"thread_axis_tags": `
	}
	entries := make([]string, len(d.Functions))
	for i, f := range d.Functions {
		fields := []string{
			`"name": ` + quoteJSON(f.Name),
			`"arg_types": ` + layout.list("[]", 3, true, spellEach(f.ArgTypes, quoteJSON)),
			tagKey + layout.list("[]", 3, true, spellEach(f.LaunchTags, quoteJSON)),
		}
		if variant >= tableV021 {
			tags := spellEach(f.ArgExtraTags, func(tag int32) string { return strconv.Itoa(int(tag)) })
			fields = append(fields, `"arg_extra_tags": `+layout.list("[]", 3, len(tags) > 10, tags))
		}
		entries[i] = quoteJSON(f.Name) + ": " + layout.list("{}", 2, true, fields)
		if !layout.modern && len(entries) == 1 { // the old writer breaks the line before a bracket only if the list around it does
			entries[i] = strings.TrimRight(strings.TrimSuffix(entries[i], "}"), " \n") + "}"
		}
	}
	return []byte(layout.list("{}", 0, true, []string{
		`"tvm_version": "0.1.0"`,
		`"func_info": ` + layout.list("{}", 1, len(entries) > 1, entries),
	}))
}

type sidecarLayout struct{ modern bool }

// list puts items between brackets. The modern writer breaks lines always, the old one when asked.
func (l sidecarLayout) list(brackets string, depth int, breakLines bool, items []string) string {
	separator, outer, inner := ", ", "", ""
	if l.modern {
		separator = ","
	}
	if l.modern || breakLines && len(items) > 0 {
		outer = "\n" + strings.Repeat("  ", depth)
		if len(items) > 0 {
			inner = outer + "  "
		}
	}
	return brackets[:1] + inner + strings.Join(items, separator+inner) + outer + brackets[1:]
}

func spellEach[T any](values []T, spell func(T) string) []string {
	spelled := make([]string, len(values))
	for i, value := range values {
		spelled[i] = spell(value)
	}
	return spelled
}

// quoteJSON leaves <, > and & as they are: TVM's older reader knows no \u escapes.
func quoteJSON(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(quoted.String(), "\n")
}
