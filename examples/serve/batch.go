package main

import (
	"context"
	"sync"
)

const (
	maxBatch = 32 // texts in one call, which the embedder groups by length
	// With two runs at once, one's tokenizing and copies overlap the other's kernels.
	workers = 2
)

// embedFunc returns a vector for each text.
type embedFunc func(ctx context.Context, texts []string) ([][]float32, error)

// batcher merges the requests that are waiting into one run. It never waits for more, so a lone request is not
// delayed, and batches grow with the load.
type batcher struct {
	run     embedFunc
	queue   chan *job
	stopped <-chan struct{}
	stop    func()
}

type job struct {
	texts   []string
	vectors [][]float32
	err     error
	done    chan struct{}
}

func newBatcher(run embedFunc) *batcher {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	b := &batcher{run: run, queue: make(chan *job), stopped: ctx.Done(), stop: func() { cancel(); running.Wait() }}
	for range workers {
		running.Go(func() { b.work(ctx) })
	}
	return b
}

// embed takes at most maxBatch texts. A caller who gives up before their turn costs nothing.
func (b *batcher) embed(ctx context.Context, texts []string) ([][]float32, error) {
	j := &job{texts: texts, done: make(chan struct{})}
	select {
	case b.queue <- j:
	case <-b.stopped:
		return nil, context.Canceled
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	<-j.done
	return j.vectors, j.err
}

func (b *batcher) work(ctx context.Context) {
	var next *job // the first of the next batch
	for {
		if next == nil {
			select {
			case next = <-b.queue:
			case <-ctx.Done():
				return
			}
		}
		var batch []*job
		var texts []string
		for ; next != nil && len(texts)+len(next.texts) <= maxBatch; next = b.waiting() {
			batch, texts = append(batch, next), append(texts, next.texts...)
		}
		vectors, err := b.run(ctx, texts)
		for _, j := range batch {
			if j.err = err; err == nil {
				j.vectors, vectors = vectors[:len(j.texts)], vectors[len(j.texts):]
			}
			close(j.done)
		}
	}
}

// waiting returns a job if one is ready now.
func (b *batcher) waiting() *job {
	select {
	case j := <-b.queue:
		return j
	default:
		return nil
	}
}
