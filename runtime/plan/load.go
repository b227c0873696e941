package plan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/trivet/trivet/internal/container"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/internal/safepack"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
)

var errNested = errors.New("a file cannot hold one compiled module inside another")

func init() {
	runtime.RegisterFileLoader(bundleKind, func(path, _ string) (*runtime.Module, error) { return container.ReadFile(path, load) })
	for _, kind := range []string{bundleKind, hostKind} {
		runtime.RegisterBinaryLoader(kind, func(r io.Reader) (*runtime.Module, error) {
			source, err := container.FromStream(r)
			if err != nil {
				return nil, err
			}
			return load(source)
		})
	}
}

// load reads every target of a file, so that the module can be described and saved again.
func load(source *io.SectionReader) (*runtime.Module, error) {
	file, contents, err := openFile(source)
	if err != nil {
		return nil, err
	}
	l := loader{file: file, keepSources: true}
	hosts, err := l.read(contents.Targets)
	if err != nil {
		return nil, err
	}
	module, err := Bundle(hosts...)
	if err != nil {
		return nil, errors.Join(err, l.abandon())
	}
	return module, nil
}

// Open returns one function of the .trivet file in source, reading only what its device needs. Name and device
// are as for [Find]. Source is not used afterwards. Closing the closer waits for runs, and frees the function.
func Open(source *io.SectionReader, name, device string) (*Function, io.Closer, error) {
	file, contents, err := openFile(source)
	if err != nil {
		return nil, nil, err
	}
	targets := make([]string, len(contents.Targets))
	for i, target := range contents.Targets {
		targets[i] = target.Target
	}
	chosen, err := chooseDevice(targets, device)
	if err != nil {
		return nil, nil, err
	}
	best, err := pickTarget(targets, chosen)
	if err != nil {
		return nil, nil, err
	}
	l := loader{file: file}
	modules, err := l.read(contents.Targets[best : best+1])
	if err != nil {
		return nil, nil, err
	}
	h, _ := modules[0].Node().(*host)
	f, err := h.function(name, chosen)
	if err == nil && chosen.Kind != ndarray.CPU {
		err = h.constants.unload()
	}
	if err != nil {
		return nil, nil, errors.Join(err, l.abandon())
	}
	return f, modules[0], nil
}

func openFile(source *io.SectionReader) (*container.Reader, index, error) {
	file, contents, err := container.Open[index](source, bundleKind)
	if err == nil {
		err = checkTargetCount(len(contents.Targets))
	}
	return file, contents, err
}

// loader makes the host modules of a file's targets.
type loader struct {
	file        *container.Reader
	keepSources bool

	memory  *ndarray.NDArray // the constants of all the targets
	offsets map[int]int      // in memory, by section
	users   *atomic.Int32
	hosts   []*runtime.Module
}

func (l *loader) read(targets []storedTarget) ([]*runtime.Module, error) {
	if err := l.readConstants(targets); err != nil {
		return nil, errors.Join(err, l.abandon())
	}
	for _, target := range targets {
		if err := l.readHost(target); err != nil {
			return nil, errors.Join(fmt.Errorf("the code for %.40q: %w", target.Target, err), l.abandon())
		}
	}
	return l.hosts, nil
}

func (l *loader) abandon() (err error) {
	for _, module := range l.hosts {
		err = errors.Join(err, module.Close())
	}
	return errors.Join(err, l.memory.Close())
}

// readConstants reads into anonymous memory. A mapped file would change, or fault, if it were overwritten.
func (l *loader) readConstants(targets []storedTarget) (err error) {
	l.offsets, l.users = map[int]int{}, new(atomic.Int32)
	var order []int
	total := 0
	for _, target := range targets {
		for _, section := range target.Constants {
			size, err := l.file.Size(section)
			if err != nil {
				return err
			}
			if _, seen := l.offsets[section]; !seen {
				l.offsets[section], order = total, append(order, section)
				total += int(container.Padded(size))
			}
		}
	}
	if l.memory, err = allocate(ndarray.Device{}, total); err != nil {
		return err
	}
	data, err := l.memory.Bytes()
	if err != nil {
		return err
	}
	return l.file.ReadInto(data[:total], order)
}

func (l *loader) readHost(target storedTarget) error {
	encoded, err := l.file.Read(target.Plan)
	if err != nil {
		return err
	}
	var plan program.Plan
	if err := safepack.Unmarshal(encoded, &plan); err != nil {
		return err
	}
	if plan.Target != target.Target {
		return fmt.Errorf("its plan is for %.40q", plan.Target)
	}
	all, err := l.memory.Bytes()
	if err != nil {
		return err
	}
	c := &constants{loaded: &placement{memory: l.memory}, users: l.users}
	for _, section := range target.Constants {
		size, _ := l.file.Size(section) // readConstants has checked the number
		c.data = append(c.data, all[l.offsets[section]:][:size])
		c.loaded.offsets = append(c.loaded.offsets, l.offsets[section])
	}
	h, err := newHost(plan, c)
	if err != nil {
		return err
	}
	module := runtime.NewModule(h)
	l.users.Add(1)
	l.hosts = append(l.hosts, module)
	for _, stored := range target.Imports {
		if err := l.readImport(stored, module, h); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) readImport(stored storedImport, module *runtime.Module, h *host) error {
	if stored.Kind == hostKind || stored.Kind == bundleKind {
		return errNested
	}
	stream, err := l.file.Read(stored.Stream)
	if err != nil {
		return err
	}
	imported, err := runtime.LoadBinary(stored.Kind, bytes.NewReader(stream))
	if err != nil {
		return err
	}
	if err := module.Import(imported); err != nil || stored.Source == nil || !l.keepSources {
		return err
	}
	text, err := l.file.Read(*stored.Source)
	h.sources[imported] = string(text)
	return err
}
