// Command worker is Trivet's side of a benchmark. It runs a module on the CPU whenever it is told to,
// so that engines can take short turns; bench/peer.py does the same for the others.
//
//	worker MODULE INPUTS.npz OUTPUTS.npz THREADS
//
// It opens the module, saves the outputs of one run, and prints a line of JSON with open_ms. Then, for each
// number that it reads, it runs for that many seconds and prints a line with min_ms and peak_mib.
//
// MODULE may list several, as PATH does, that have the same inputs and outputs. A run is then one of each in turn.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/serialize"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 5 {
		log.Fatal("usage: worker MODULE INPUTS.npz OUTPUTS.npz THREADS")
	}
	if err := work(context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Args[4]); err != nil {
		log.Fatal(err)
	}
}

func work(ctx context.Context, modulePaths, inputsPath, outputsPath, threadCount string) error {
	threads, err := strconv.Atoi(threadCount)
	if err != nil {
		return err
	}
	inputs, err := serialize.LoadArrays(inputsPath)
	if err != nil {
		return err
	}
	start := time.Now()
	var models []*trivet.Model
	for _, path := range filepath.SplitList(modulePaths) {
		model, err := trivet.Open(path, trivet.WithDevice("cpu"), trivet.WithThreads(threads))
		if err != nil {
			return err
		}
		defer model.Close()
		models = append(models, model)
	}
	if len(models) == 0 {
		return errors.New("MODULE is empty")
	}
	opened := millisecondsSince(start)
	outputs, err := models[0].Run(ctx, inputs)
	if err != nil {
		return err
	}
	if err := serialize.SaveArrays(outputsPath, outputs); err != nil {
		return err
	}
	replies := json.NewEncoder(os.Stdout)
	if err := replies.Encode(map[string]float64{"open_ms": opened}); err != nil {
		return err
	}
	for {
		var seconds float64
		if _, err := fmt.Scan(&seconds); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		reply, err := takeTurn(seconds, func() error {
			for _, model := range models {
				if err := model.RunInto(ctx, inputs, outputs); err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil {
			err = replies.Encode(reply)
		}
		if err != nil {
			return err
		}
	}
}

func takeTurn(seconds float64, run func() error) (map[string]float64, error) {
	best := math.Inf(1)
	for begun := time.Now(); math.IsInf(best, 1) || time.Since(begun).Seconds() < seconds; {
		start := time.Now()
		if err := run(); err != nil {
			return nil, err
		}
		best = min(best, millisecondsSince(start))
	}
	peak, err := peakMiB()
	return map[string]float64{"min_ms": best, "peak_mib": peak}, err
}

func millisecondsSince(start time.Time) float64 { return time.Since(start).Seconds() * 1e3 }

// peakMiB does not use getrusage, whose peak includes the parent's memory from before the exec.
func peakMiB() (float64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}
