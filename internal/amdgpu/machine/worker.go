package machine

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/trivet/trivet/internal/amdgpu/isa"
)

// worker runs one workgroup after another. It holds what their waves share, and the buffers that a step works in.
type worker struct {
	dispatch *dispatch
	machine  *Machine
	waves    []*wave
	lds      []byte

	processor isa.Processor
	lanes     int
	everyLane uint64

	checks    bool // whether hazards are errors
	ldsShadow *shadow
	horizons  [maxWaves]horizon // at the workgroup's last barrier
	// ordersItself says that the workgroup has read an atomic or polled a flag. It may know more than barriers tell of what
	// other waves have done, so its races are not reported.
	ordersItself bool

	window      window
	allocations [16]window // recently used, by slot

	computing, modifying operands
	// Each row of spread and constants has one value in all its lanes. In spread it was once that SGPR's.
	spread    [scalarRegisters + 1]row
	constants [3]pair
	buffers   [3]pair
	results   [2]pair
	addresses [2][maxLanes]uint64
	matrices  [2][maxMatrixInput]float64
	discarded [16]byte
}

// workers are reused because a wave's registers take 128 KiB, and most kernels are brief.
var workers = sync.Pool{New: func() any { return new(worker) }}

func resized(buffer []byte, size int) []byte { return slices.Grow(buffer[:0], size)[:size] }

func newWorker(d *dispatch) *worker {
	w := workers.Get().(*worker)
	w.dispatch, w.machine, w.lds = d, d.kernel.module.machine, resized(w.lds, d.ldsSize())
	w.processor, w.checks = w.machine.processor, !w.machine.IgnoresHazards
	w.lanes = w.processor.WaveSize()
	w.everyLane, w.computing.lanes = allLanes>>(maxLanes-w.lanes), w.lanes
	if w.ldsShadow = nil; w.checks {
		w.ldsShadow = newShadow(len(w.lds))
		w.ldsShadow.isLDS = true
	}
	count := (d.threads + w.lanes - 1) / w.lanes
	w.waves = slices.Grow(w.waves[:0], count)[:count]
	for i := range w.waves {
		if w.waves[i] == nil {
			w.waves[i] = &wave{worker: w}
		}
		w.waves[i].private = resized(w.waves[i].private, d.scratch*w.lanes)
	}
	return w
}

func (w *worker) release() {
	w.dispatch, w.machine, w.window = nil, nil, window{}
	clear(w.allocations[:])
	workers.Put(w)
}

// turn is how many instructions a wave runs before the others do, in case it is waiting for one of them.
const turn = 1 << 14

// runGroup runs the workgroup with the given id, which is the launch's nth.
func (w *worker) runGroup(ctx context.Context, id [3]int, n int64) error {
	fillWithPoison(w.lds)
	if w.checks {
		defer w.ldsShadow.forget()
	}
	w.horizons, w.ordersItself = [maxWaves]horizon{}, false
	for i, wave := range w.waves {
		wave.start(id, i)
		wave.identity = stamp(n)<<groupShift&stampGroup | stamp(i)<<waveShift
	}
	budget := w.dispatch.Budget
	for {
		var count [faulted]int // of waves in each state
		for i, wave := range w.waves {
			if err := ctx.Err(); err != nil {
				return err
			}
			if wave.state == running {
				if budget -= wave.run(); budget < 0 && wave.state != ended {
					wave.fail("the workgroup has run %d instructions, and is taken never to end", w.dispatch.Budget)
				}
			}
			if wave.state == faulted {
				return fmt.Errorf("wave %d at %s: %w", i, w.dispatch.kernel.describe(wave.last), wave.fault)
			}
			count[wave.state]++
		}
		if count[ended] == len(w.waves) {
			return nil
		}
		if count[running] == 0 {
			w.passBarrier()
		}
	}
}

// start sets up a workgroup's wave number index as the hardware would, with poison in whatever that leaves undefined.
func (w *wave) start(id [3]int, index int) {
	d := w.dispatch
	k, descriptor := d.kernel, &d.kernel.Descriptor
	w.sgpr, w.scc, w.mode, w.index, w.state, w.arrival = d.initial, false, k.program.mode, [4]int{}, running, arrival{}
	w.reset()
	w.pc, w.last = k.module.image+k.Entry, k.module.text.base
	if descriptor.PreloadLength > 0 { // The first 256 bytes are for firmware that cannot preload.
		w.pc += 256
	}
	w.setSystemSGPRs(id, index)

	used := (int(descriptor.Rsrc1&0x3f) + 1) * 8
	for register := range used {
		if register >= descriptor.AccumOffset() && !w.processor.IsRDNA() {
			register += firstAGPR - descriptor.AccumOffset()
		}
		fill(&w.vgpr[register%vectorRegisters], poison)
	}
	fillWithPoison(w.private)

	lanes := min(d.threads-index*w.lanes, w.lanes)
	w.setWide(isa.Exec, allLanes>>(maxLanes-lanes))
	width, height, enabled := uint32(d.Block[0]), uint32(d.Block[1]), uint32(1)<<(10*min(descriptor.WorkitemAxes(), 3))-1
	for lane := range lanes {
		item := uint32(index*w.lanes + lane)
		w.vgpr[0][lane] = (item%width | item/width%height<<10 | item/width/height<<20) & enabled
	}
}

// setSystemSGPRs tells the wave where it is in the grid.
func (w *wave) setSystemSGPRs(id [3]int, index int) {
	if w.processor == isa.GFX1201 {
		const waveIDShift = 25
		w.sgpr[isa.TTMP+7], w.sgpr[isa.TTMP+8], w.sgpr[isa.TTMP+9] = uint32(id[1]|id[2]<<16), uint32(index)<<waveIDShift, uint32(id[0])
		return
	}
	descriptor := &w.dispatch.kernel.Descriptor
	system := w.sgpr[:descriptor.UserSGPRs()]
	for axis, position := range id {
		if descriptor.WorkgroupID(axis) {
			system = append(system, uint32(position))
		}
	}
	if descriptor.WorkgroupInfo() {
		system = append(system, uint32(bit(index == 0))<<31|uint32(len(w.waves)))
	}
	if descriptor.UsesScratch() && w.processor == isa.GFX90A {
		w.sgpr[len(system)] = 0 // the wave's offset in scratch memory
	}
}

// run gives the wave one turn, and returns how many instructions it ran.
func (w *wave) run() (count int64) {
	program := w.dispatch.kernel.program
	for count < turn {
		b := program.blockAt(w.pc)
		if b == nil {
			w.fail("the wave goes to address %#x, which holds no code", w.pc)
			break
		}
		w.pc, w.last = b.end, b.addresses[len(b.addresses)-1]
		count += int64(len(b.steps))
		for i, run := range b.steps {
			if w.withData > 0 {
				for _, s := range b.registers[i] {
					if w.awaits(s) {
						w.requireLoaded(s, nil)
					}
				}
			}
			if w.state == running {
				run(w)
			}
			if w.state != running {
				w.last = b.addresses[i]
				return count
			}
		}
	}
	return count
}
