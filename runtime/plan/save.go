package plan

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/atomicfile"
	"github.com/trivet/trivet/internal/container"
	"github.com/trivet/trivet/internal/cpuvariant"
	"github.com/trivet/trivet/internal/safepack"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
)

const (
	hostKind   = "plan"
	bundleKind = "trivet" // and the format of the file that both kinds save
	maxTargets = 256
)

// index is the header of a .trivet file. Its numbers are those of sections.
type index struct {
	Targets []storedTarget
}

type storedTarget struct {
	Target    string
	Needs     []string
	Plan      int
	Constants []int
	Imports   []storedImport
}

type storedImport struct {
	Kind   string
	Stream int
	Source *int // if the stream does not hold the text, as TVM's never do
}

func saveToFile(node holder, path, format string) error {
	if format != bundleKind {
		return fmt.Errorf("a compiled module can only save to format=%s, not %q: end the file's name in .%[1]s", bundleKind, format)
	}
	return atomicfile.Write(path, node.SaveToBinary)
}

func save(w io.Writer, hosts []*host) error {
	var sections container.Sections
	var contents index
	version := uint32(1)
	for _, h := range hosts {
		if !h.guard.Enter() {
			return runtime.ErrClosed
		}
		defer h.guard.Leave()
		target, err := h.store(&sections)
		if err != nil {
			return fmt.Errorf("save the code for %s: %w", h.plan.Target, err)
		}
		contents.Targets = append(contents.Targets, target)
		version = max(version, cpuvariant.FormatVersion(target.Target), h.plan.FormatVersion(), target.vulkanVersion())
	}
	return container.Write(w, version, bundleKind, contents, &sections)
}

// vulkanVersion returns 2 for a target that has anything of Vulkan's, which readers of version 1 do not know.
func (t storedTarget) vulkanVersion() uint32 {
	name := ndarray.Vulkan.String()
	if strings.HasPrefix(t.Target, name+":") || slices.ContainsFunc(t.Imports, func(i storedImport) bool { return i.Kind == name }) {
		return 2
	}
	return 1
}

func (h *host) store(sections *container.Sections) (storedTarget, error) {
	encoded, err := safepack.Marshal(h.plan)
	if err != nil {
		return storedTarget{}, err
	}
	if err := safepack.Check(encoded); err != nil {
		return storedTarget{}, fmt.Errorf("the plan is too large to be read back: %w", err)
	}
	target := storedTarget{Target: h.plan.Target, Needs: h.needs(), Plan: sections.Add(encoded)}
	for _, module := range h.reachable() {
		if _, nested := module.Node().(holder); nested {
			return storedTarget{}, errNested
		}
		var stream bytes.Buffer
		if err := module.SaveToBinary(&stream); err != nil {
			return storedTarget{}, err
		}
		source, err := h.sourceOf(module, "")
		if err != nil {
			return storedTarget{}, err
		}
		stored := storedImport{Kind: module.Kind(), Stream: sections.Add(stream.Bytes())}
		if !bytes.Contains(stream.Bytes(), []byte(source)) {
			stored.Source = new(sections.Add([]byte(source)))
		}
		target.Imports = append(target.Imports, stored)
	}
	for _, data := range h.constants.data {
		target.Constants = append(target.Constants, sections.AddShared(data))
	}
	return target, nil
}
