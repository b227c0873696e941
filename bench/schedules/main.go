//go:build linux

// Command schedules times float32 kernels that are scheduled by hand, beside the automatic schedule and beside TVM with
// the same one. bench/run schedules starts it; see bench/README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/trivet/trivet/compiler"
	_ "github.com/trivet/trivet/runtime/cuda"
	_ "github.com/trivet/trivet/runtime/rocm"
	_ "github.com/trivet/trivet/runtime/tvmlib"
)

type bench struct {
	target, device, tvm string
	naive               bool
	rounds              int
	turn, tune          time.Duration
}

func main() {
	log.SetFlags(0)
	var b bench
	gpu := flag.String("gpu", "", "cuda or rocm: time tilings on the first such GPU, and nothing on the CPU")
	flag.StringVar(&b.tvm, "tvm", "", "the `folder` that bench/tvm_schedules.py wrote")
	flag.IntVar(&b.rounds, "rounds", 7, "turns that each kernel takes")
	flag.DurationVar(&b.turn, "turn", 50*time.Millisecond, "the length of a turn")
	flag.DurationVar(&b.tune, "tune", 0, "on a GPU, also let the tuner choose the tiling, for this long")
	flag.BoolVar(&b.naive, "naive", true, "time the naive matmul too, which takes seconds")
	flag.Parse()
	if b.rounds < 1 {
		log.Fatal("-rounds must be at least 1")
	}
	run := b.onCPU
	if *gpu != "" {
		b.target, b.device = *gpu, *gpu+":0"
		run = b.onGPU
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func (b bench) onCPU(ctx context.Context) error {
	b.target, b.device = "cpu:native", "cpu"
	return errors.Join(b.steps(ctx), b.distances(ctx))
}

func (b bench) steps(ctx context.Context) error {
	p := problem{m: 1024, n: 1024, k: 1024}
	entries, peers := []*entry{{name: "automatic", problem: p}}, map[string]*entry{}
	for _, step := range steps {
		if step.name == "naive" && !b.naive {
			continue
		}
		threads := map[string]int{"parallel": runtime.GOMAXPROCS(0)}[step.name]
		entries = append(entries, &entry{name: step.name, problem: p, arrange: step.arrange, threads: threads})
		if b.tvm != "" {
			peers[step.name] = &entry{name: "TVM's " + step.name, problem: p, library: filepath.Join(b.tvm, step.name+".so"), threads: threads}
			entries = append(entries, peers[step.name])
		}
	}
	if err := b.race(ctx, entries...); err != nil {
		return err
	}
	heading("Matmul, "+p.String(), "Schedule", "Trivet, ms", "GFLOP/s", "TVM, ms", "Ratio")
	for _, e := range entries {
		if peer := peers[e.name]; peer == nil && e.library == "" {
			row(e.name, e.milliseconds(), e.gigaflops(), "", "")
		} else if e.library == "" {
			row(e.name, e.milliseconds(), e.gigaflops(), peer.milliseconds(), ratio(peer, e))
		}
	}
	return nil
}

func (b bench) distances(ctx context.Context) error {
	heading("Pairwise squared distances", "MxNxK", "Automatic matmul, ms", "Plain, ms", "Over the matmul", "By hand, ms", "Over the matmul")
	for _, p := range []problem{
		{m: 128, n: 1536, k: 384}, {m: 128, n: 1536, k: 384, transposed: true}, {m: 128, n: 1536, k: 384, transposed: true, symbolic: true},
		{m: 509, n: 251, k: 127, symbolic: true}, {m: 1000, n: 1000, k: 64, transposed: true},
	} {
		product := p
		product.transposed, p.distances = false, true
		matmul, plain := &entry{name: "matmul", problem: product}, &entry{name: "plain", problem: p}
		byHand := &entry{name: "by hand", problem: p, arrange: inStrips}
		if err := b.race(ctx, matmul, plain, byHand); err != nil {
			return err
		}
		row(p.String(), matmul.milliseconds(), plain.milliseconds(), ratio(plain, matmul), byHand.milliseconds(), ratio(byHand, matmul))
	}
	return nil
}

func (b bench) onGPU(ctx context.Context) error {
	for i, p := range []problem{{m: 4096, n: 4096, k: 4096}, {m: 4096, n: 4096, k: 4096, symbolic: true}, {m: 3001, n: 2050, k: 1027, symbolic: true}} {
		entries := []*entry{{name: "automatic", problem: p}}
		tried := tilings
		if i > 0 {
			tried = tilings[:2]
		}
		for _, t := range tried {
			entries = append(entries, &entry{name: fmt.Sprintf("%+v", t), problem: p, arrange: t.arrange})
		}
		if i == 0 && b.tune > 0 {
			tuned := &entry{name: "tuned", problem: p, arrange: openTiling}
			tuned.tuning = compiler.Tuning{Budget: b.tune, Report: func(c compiler.Choice) {
				tuned.name = fmt.Sprintf("tuned to %s, of %d tried", c.Schedule, c.Tried)
				for _, dropped := range c.Problems {
					fmt.Fprintln(os.Stderr, dropped)
				}
			}}
			entries = append(entries, tuned)
		}
		if err := b.race(ctx, entries...); err != nil {
			return err
		}
		heading("Matmul, "+p.String(), "Schedule", "ms", "GFLOP/s", "Share of the automatic speed")
		for _, e := range entries {
			row(e.name, e.milliseconds(), e.gigaflops(), ratio(entries[0], e))
		}
	}
	return nil
}
