package cpu

import (
	"context"
	"fmt"

	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/taskloop"
	"github.com/trivet/trivet/ndarray"
	modules "github.com/trivet/trivet/runtime"
)

// maxTasks keeps the running count of tasks far from overflow.
const maxTasks = 1 << 40

// table is a stretch of kernels with their arguments.
type table struct {
	node *node
	taskloop.Table
	patches []patch
}

var _ launch.HostTable = (*table)(nil)

// patch is an argument that may differ from run to run.
type patch struct {
	word *uint64
	arg  launch.Arg
}

func (n *node) NewTable(device ndarray.Device, launches []launch.Launch) (launch.Table, error) {
	if err := n.Load(device); err != nil {
		return nil, err
	}
	count := 1 // a step with no arguments still points to a word
	for _, l := range launches {
		count += len(l.Args)
	}
	t, words := &table{node: n}, make([]uint64, count)
	for _, l := range launches {
		if err := t.add(l, words); err != nil {
			return nil, err
		}
		words = words[len(l.Args):]
	}
	return t, nil
}

// add appends a step that keeps its arguments at the start of words.
func (t *table) add(l launch.Launch, words []uint64) error {
	kernel, found := t.node.functions[l.Kernel]
	if !found {
		return fmt.Errorf("the %s module has no kernel %q", t.node.code.Target, l.Kernel)
	}
	if l.Grid[0] > maxTasks {
		return fmt.Errorf("launch %s: %d tasks, and the limit is 2^40", l.Kernel, l.Grid[0])
	}
	for i, arg := range l.Args {
		if arg.Map != nil {
			return fmt.Errorf("launch %s: the CPU has no tensor maps", l.Kernel)
		}
		if words[i] = arg.Value; arg.Base != launch.BaseNone {
			t.patches = append(t.patches, patch{&words[i], arg})
		}
	}
	t.Steps = append(t.Steps, taskloop.Step{Kernel: kernel, Args: &words[0], Tasks: l.Grid[0]})
	t.Width, t.Local = max(t.Width, int(l.Grid[0])), max(t.Local, int(l.Local))
	return nil
}

func (t *table) Run(ctx context.Context, bases []uintptr) error {
	var walker taskloop.Walker
	defer walker.Rest()
	return t.Walk(ctx, &walker, bases)
}

func (t *table) Walk(ctx context.Context, walker *taskloop.Walker, bases []uintptr) error {
	if !t.node.guard.Enter() {
		return modules.ErrClosed
	}
	defer t.node.guard.Leave()
	for i := range t.patches {
		p := &t.patches[i]
		if value := p.arg.Resolve(bases); *p.word != value { // a needless write would empty the helpers' caches
			*p.word = value
		}
	}
	if !walker.Holds() {
		if err := walker.Hold(ctx, launch.Threads(ctx)); err != nil {
			return err
		}
	}
	return walker.Walk(&t.Table, (*int32)(hostmem.Pointer(bases[launch.BaseStatus])))
}

func (t *table) Close() error { return nil }
