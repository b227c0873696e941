package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/compiler"
)

const usualBudget = time.Minute

// tuneFlags are the tuner's options, and what it chose.
type tuneFlags struct {
	search  bool
	budget  time.Duration
	records string

	exhaustive bool // asked for by a spec: a search with no budget, unless a flag gives one
	reportAll  bool // fill choices even if nothing is tuned
	choices    []compiler.Choice
}

func (f *tuneFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.search, "tune", false, "search for faster schedules, by running them on this machine's devices")
	flags.DurationVar(&f.budget, "tune-budget", 0, "search for at most `DURATION`, such as 10m (default: 1m with --tune)")
	flags.StringVar(&f.records, "tune-records", "", "follow the tuning records in `FILE`, and add to it when searching (default: with --tune, a file in the cache)")
}

func (f *tuneFlags) options(cmd *cobra.Command) (compiler.Tuning, error) {
	if cmd.Flags().Changed("tune-budget") && f.budget <= 0 {
		return compiler.Tuning{}, fmt.Errorf("--tune-budget %v: want a duration, such as 10m", f.budget)
	}
	tuning := compiler.Tuning{Records: f.records, Budget: f.budget}
	if f.exhaustive {
		tuning.Budget = cmp.Or(f.budget, math.MaxInt64)
	} else if f.search {
		tuning.Budget = cmp.Or(f.budget, usualBudget)
	}
	if tuning.Budget > 0 && tuning.Records == "" {
		tuning.Records = cachedRecords()
	}
	if f.reportAll || tuning.Budget > 0 || tuning.Records != "" {
		tuning.Report = func(c compiler.Choice) { f.choices = append(f.choices, c) }
	}
	return tuning, nil
}

// cachedRecords returns "", which keeps records in memory, if the user has no cache.
func cachedRecords() string {
	cache, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	folder := filepath.Join(cache, "trivet-tuning")
	if os.MkdirAll(folder, 0o750) != nil {
		return ""
	}
	return filepath.Join(folder, "records.json")
}

// summarize says what tuning came to, if it was asked for.
func (f *buildFlags) summarize(cmd *cobra.Command, tuning compiler.Tuning) {
	if tuning.Budget == 0 && tuning.Records == "" {
		return
	}
	summary, warnings := command.SummarizeTuning(f.tuning.choices)
	warn(cmd, warnings...)
	for _, line := range summary {
		fmt.Fprintln(f.progress(cmd), line)
	}
	if tuning.Budget > 0 && tuning.Records != "" {
		fmt.Fprintln(f.progress(cmd), "the tuning records are in", tuning.Records)
	}
}
