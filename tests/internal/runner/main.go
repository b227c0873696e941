// Command runner makes the backend suite's calls on another system, under the CPU profiler and during collections.
// It takes a module's path, reads the calls from standard input, and writes a line of JSON for each: its error, or "".
// With no path, it describes the GPUs.
package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	goruntime "runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/runtime/rocm"
	"github.com/trivet/trivet/tests/internal/trial"
)

var callers = flag.Int("callers", 0, "deal the calls out to this many goroutines, and repeat until the profiler has interrupted a kernel")

var newTokens = flag.Int("generate", 0, "read a prompt in place of calls, and continue it by this many tokens")

func main() {
	if flag.Parse(); flag.NArg() == 0 {
		fmt.Println(cuda.Devices())
		fmt.Println(rocm.Devices())
		return
	}
	if err := run(flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

type runner struct {
	module      *runtime.Module
	calls       []trial.Call
	collections atomic.Int64
}

func run(path string) (err error) {
	if *newTokens > 0 {
		return continuePrompt(path, *newTokens)
	}
	var r runner
	if err := gob.NewDecoder(os.Stdin).Decode(&r.calls); err != nil {
		return err
	}
	if r.module, err = runtime.LoadFile(path, ""); err != nil {
		return err
	}
	go r.collect()
	if *callers > 0 {
		return r.together()
	}
	return r.inTurn()
}

func (r *runner) collect() {
	for {
		time.Sleep(20 * time.Millisecond)
		goruntime.GC()
		r.collections.Add(1)
	}
}

func (r *runner) call(number int) error {
	return r.calls[number%len(r.calls)].Run(context.Background(), r.module, "cpu", trial.Placements[number%len(trial.Placements):][:1])
}

func report(failure error) error {
	verdict := ""
	if failure != nil {
		verdict = failure.Error()
	}
	return json.NewEncoder(os.Stdout).Encode(verdict)
}

// inTurn reports each call as it ends, so that a crash shows which it was.
func (r *runner) inTurn() error {
	if err := pprof.StartCPUProfile(io.Discard); err != nil {
		return err
	}
	defer pprof.StopCPUProfile() // on Windows, the profiler can suspend a thread that is ending the process, for ever
	for i := range r.calls {
		if err := report(r.call(i)); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) together() error {
	failures := make([]error, len(r.calls))
	for start := time.Now(); time.Since(start) < time.Minute; {
		before := r.collections.Load()
		interrupted, err := profile(func() { r.crowd(failures) })
		if err != nil {
			return err
		}
		if interrupted && r.collections.Load() > before+1 || errors.Join(failures...) != nil {
			for _, failure := range failures {
				err = errors.Join(err, report(failure))
			}
			return err
		}
	}
	return errors.New("no round met both the profiler and a collection")
}

// crowd starts all the callers at once, and notes a failure of each call.
func (r *runner) crowd(failures []error) {
	var group sync.WaitGroup
	var mutex sync.Mutex
	for caller := range max(*callers, len(r.calls)) {
		group.Go(func() {
			if err := r.call(caller); err != nil {
				mutex.Lock()
				defer mutex.Unlock()
				failures[caller%len(r.calls)] = err
			}
		})
	}
	group.Wait()
}

// inKernel matches the names that a profile gives to a kernel's time: on Linux, there with signals blocked, and on Windows.
var inKernel = regexp.MustCompile(`runtime\._ExternalCode|native\.callOnStack|native\.\(\*Stack\)\.Call`)

// profile does work under the CPU profiler, and reports whether a sample fell in a kernel.
func profile(work func()) (bool, error) {
	var compressed bytes.Buffer
	if err := pprof.StartCPUProfile(&compressed); err != nil {
		return false, err
	}
	work()
	pprof.StopCPUProfile()
	reader, err := gzip.NewReader(&compressed)
	if err != nil {
		return false, err
	}
	samples, err := io.ReadAll(reader)
	return inKernel.Match(samples), err
}
