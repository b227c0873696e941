package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/trivet/trivet/compiler/internal/schedule"
)

// entrant is a candidate, or the error of compiling it.
type entrant struct {
	Trial
	err      error
	position int
	time     time.Duration
}

// compileAll returns when every compiler has ended, so that none disturbs the timing.
func compileAll(ctx context.Context, bench Bench, candidates []schedule.Schedule, positions []int) []*entrant {
	entrants := make([]*entrant, len(positions))
	var group sync.WaitGroup
	for i, position := range positions {
		entrants[i] = &entrant{position: position}
		group.Go(func() { entrants[i].Trial, entrants[i].err = bench.Compile(ctx, candidates[position]) })
	}
	group.Wait()
	return entrants
}

// contest keeps the fastest right candidate loaded, and the cost model's choice. Either may be nil.
type contest struct {
	*Task
	best, untuned *entrant
	closing       error
}

// margin is how much faster a candidate must be to take over. Less than that is noise.
const margin = 1.02

func (c *contest) enter(ctx context.Context, e *entrant) {
	previous := c.best
	if err := c.judge(ctx, e); err != nil && ctx.Err() == nil && e.position >= c.tried {
		c.Dropped = append(c.Dropped, fmt.Errorf("schedule %v: %w", c.Candidates[e.position], err))
	}
	for _, loser := range []*entrant{previous, e} {
		if loser != nil && loser.err == nil && loser != c.best && loser != c.untuned {
			c.closing = errors.Join(c.closing, loser.Close())
		}
	}
}

func (c *contest) judge(ctx context.Context, e *entrant) (err error) {
	if err := cmp.Or(e.err, ctx.Err()); err != nil {
		return err
	}
	if err := e.Check(ctx); err != nil {
		return err
	}
	if e.time, err = e.Time(ctx); err != nil {
		return err
	}
	if e.position == 0 {
		c.untuned = e
	}
	if c.best == nil {
		c.best = e
		return nil
	}
	// A machine's speed drifts, so whatever comes close is timed again, in turn with those it must beat.
	const closeEnough = 1.15
	if float64(e.time) > closeEnough*float64(c.best.time) {
		return nil
	}
	if err := alternate(ctx, append(c.kept(), e)); err != nil {
		return err
	}
	if margin*float64(e.time) < float64(c.best.time) {
		c.best = e
	}
	if c.untuned != nil && c.untuned.time <= c.best.time {
		c.best = c.untuned
	}
	return nil
}

func (c *contest) kept() []*entrant {
	return slices.Compact(slices.DeleteFunc([]*entrant{c.untuned, c.best}, func(e *entrant) bool { return e == nil }))
}

// alternate replaces each entrant's time with its best of several rounds.
func alternate(ctx context.Context, entrants []*entrant) error {
	const rounds = 3
	best := make([]time.Duration, len(entrants))
	for round := range rounds {
		for i, e := range entrants {
			elapsed, err := e.Time(ctx)
			if err != nil {
				return err
			}
			if round == 0 || elapsed < best[i] {
				best[i] = elapsed
			}
		}
	}
	for i, e := range entrants {
		e.time = best[i]
	}
	return nil
}

func (c *contest) close() error {
	for _, e := range c.kept() {
		c.closing = errors.Join(c.closing, e.Close())
	}
	return c.closing
}
