package command

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/trivet/trivet/internal/tunefile"
	"github.com/trivet/trivet/serialize"
)

// Report describes a file. A list that does not apply to its kind is nil, and is left out of the JSON.
type Report struct {
	Kind        string             `json:"kind"`
	Bytes       int64              `json:"bytes"`
	Functions   []Function         `json:"functions,omitzero"`
	Metadata    map[string]string  `json:"metadata,omitzero"` // of all the functions
	Needs       []string           `json:"needs,omitzero"`
	Targets     []Target           `json:"targets,omitzero"`
	Imports     []string           `json:"imports,omitzero"` // the kinds of a TVM library's modules
	Bundles     []BundleInfo       `json:"bundles,omitzero"`
	CodeObjects []CodeObject       `json:"code_objects,omitzero"`
	Arrays      []Array            `json:"arrays,omitzero"`
	Records     []*tunefile.Record `json:"records,omitzero"`
	Warnings    []string           `json:"warnings,omitzero"`
	Source      string             `json:"source,omitzero"`
}

// Array is an array's name, type and shape.
type Array = serialize.ArrayInfo

// Function is a compiled or imported function with its parameters, or a kernel as TVM's function table has it.
type Function struct {
	Name       string   `json:"name"`
	Inputs     []Param  `json:"inputs,omitzero"`
	Outputs    []Param  `json:"outputs,omitzero"`
	ArgTypes   []string `json:"arg_types,omitzero"`
	LaunchTags []string `json:"launch_tags,omitzero"`
}

// Param is an input or an output. Each extent is a number, or the name or formula of a symbolic size.
type Param struct {
	Name  string `json:"name"`
	DType string `json:"dtype"`
	Shape []any  `json:"shape"`
}

// Target is a module's code for one target.
type Target struct {
	Name          string `json:"name"`
	Kernels       int    `json:"kernels"`
	Steps         int    `json:"steps"`
	ConstantBytes int64  `json:"constant_bytes"`
}

// BundleInfo is one offload bundle.
type BundleInfo struct {
	Offset      int      `json:"offset"`
	Compression string   `json:"compression,omitzero"`
	Entries     []string `json:"entries"`
}

// CodeObject is AMD machine code for one target.
type CodeObject struct {
	Target    string   `json:"target"`
	Version   int      `json:"version"`
	Bytes     int      `json:"bytes"`
	Undefined []string `json:"undefined,omitempty"`
	Kernels   []Kernel `json:"kernels"`
}

// Kernel is an entry point of a code object.
type Kernel struct {
	Name        string      `json:"name"`
	Args        []KernelArg `json:"args"`
	KernargSize int         `json:"kernarg_size"`
	LDSSize     int         `json:"lds_size"`
	ScratchSize int         `json:"scratch_size"`
	WaveSize    int         `json:"wave_size"`
	VGPRs       int         `json:"vgprs"`
	AGPRs       int         `json:"agprs"`
	SGPRs       int         `json:"sgprs"`
	VGPRSpills  int         `json:"vgpr_spills"`
	SGPRSpills  int         `json:"sgpr_spills"`
}

// KernelArg is an argument that a kernel's caller passes.
type KernelArg struct {
	Name   string `json:"name,omitzero"`
	Offset int    `json:"offset"`
	Size   int    `json:"size"`
	Kind   string `json:"kind"`
}

// Print writes the report for people, without the source.
func (r *Report) Print(w io.Writer) error {
	table := newTable(w)
	fmt.Fprintf(table, "%s, %s\n", r.Kind, humanize.IBytes(uint64(r.Bytes)))
	section(table, "Functions", r.Functions, func(f Function) { f.print(table) })
	section(table, "Metadata", slices.Sorted(maps.Keys(r.Metadata)), func(key string) {
		fmt.Fprintf(table, "  %s\t%s\n", printable(key), printable(abridged(r.Metadata[key])))
	})
	for _, list := range []struct {
		title string
		names []string
	}{{"Needs", r.Needs}, {"Imports", r.Imports}, {"Warnings", r.Warnings}} {
		section(table, list.title, list.names, func(name string) { fmt.Fprintf(table, "  %s\n", printable(name)) })
	}
	section(table, "Targets", r.Targets, func(t Target) {
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s of constants\n",
			printable(t.Name), count(t.Kernels, "kernel"), count(t.Steps, "step"), humanize.IBytes(uint64(t.ConstantBytes)))
	})
	section(table, "Bundles", r.Bundles, func(b BundleInfo) {
		fmt.Fprintf(table, "  at byte %d\t%s\t%s\n", b.Offset, b.Compression, join(b.Entries))
	})
	for _, object := range r.CodeObjects {
		object.print(table)
	}
	section(table, "Arrays", r.Arrays, func(a Array) {
		fmt.Fprintf(table, "  %s\t%s%v\n", printable(a.Name), printable(a.DType), a.Shape)
	})
	section(table, "Records", r.Records, func(record *tunefile.Record) {
		fmt.Fprintf(table, "  %s\t%s\t%s\t%v, from %v\ttried %d of %d\n", printable(record.Note), printable(record.Target), printable(record.Device),
			time.Duration(record.Time), time.Duration(record.Untuned), record.Tried, record.Candidates)
	})
	return table.Flush()
}

// abridged cuts a text that would not fit a line, such as an alphabet.
func abridged(text string) string {
	const longest = 100
	if runes := []rune(text); len(runes) > longest {
		return fmt.Sprintf("%s... (%d characters; --json has all)", string(runes[:longest]), len(runes))
	}
	return text
}

func section[T any](w io.Writer, title string, items []T, show func(T)) {
	if len(items) > 0 {
		fmt.Fprintf(w, "\n%s\n", title)
	}
	for _, item := range items {
		show(item)
	}
}

func (f Function) print(w io.Writer) {
	fmt.Fprintf(w, "  %s", printable(f.Name))
	if len(f.ArgTypes)+len(f.LaunchTags) > 0 {
		fmt.Fprintf(w, "(%s), launched with [%s]", join(f.ArgTypes), join(f.LaunchTags))
	}
	fmt.Fprintln(w)
	for _, p := range f.Inputs {
		fmt.Fprintf(w, "    input\t%s\t%s[%s]\n", printable(p.Name), p.DType, join(p.Shape))
	}
	for _, p := range f.Outputs {
		fmt.Fprintf(w, "    output\t%s\t%s[%s]\n", printable(p.Name), p.DType, join(p.Shape))
	}
}

func (c CodeObject) print(w io.Writer) {
	fmt.Fprintf(w, "\nCode object v%d for %s, %s\n", c.Version, printable(c.Target), humanize.IBytes(uint64(c.Bytes)))
	if len(c.Undefined) > 0 {
		fmt.Fprintf(w, "  undefined: %s\n", join(c.Undefined))
	}
	fmt.Fprintln(w, "  kernel\tVGPRs\tAGPRs\tSGPRs\tLDS\tscratch\tVGPR spills\tSGPR spills\twave\targuments")
	for _, k := range c.Kernels {
		args := make([]string, len(k.Args))
		for i, arg := range k.Args {
			if args[i] = count(arg.Size, "byte"); arg.Kind == "global_buffer" {
				args[i] = "pointer"
			}
			args[i] = strings.TrimSpace(arg.Name + " " + args[i])
		}
		fmt.Fprintf(w, "  %s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%s\n",
			printable(k.Name), k.VGPRs, k.AGPRs, k.SGPRs, k.LDSSize, k.ScratchSize, k.VGPRSpills, k.SGPRSpills, k.WaveSize, join(args))
	}
}

func join[T any](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = printable(fmt.Sprint(item))
	}
	return strings.Join(texts, ", ")
}
