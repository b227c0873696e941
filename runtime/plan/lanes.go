package plan

import (
	"context"
	"errors"
	"sync"

	"github.com/trivet/trivet/internal/threads"
	"github.com/trivet/trivet/ndarray"
)

// gpuLanes is enough for one run's copies to overlap the kernels of others. Each holds an OS thread while it waits.
const gpuLanes = 4

// lanes bounds how many runs of a function are under way, and so its memory. Other callers wait their turn.
type lanes struct {
	function *Function
	turns    chan struct{}
	mutex    sync.Mutex
	idle     []*lane // a stack, so that a lone caller always gets the warm one
}

func (p *lanes) init(f *Function) {
	count := gpuLanes
	if f.device.Kind == ndarray.CPU {
		count = threads.Limit()
	}
	p.function, p.turns = f, make(chan struct{}, count)
}

func (p *lanes) get(ctx context.Context) (*lane, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case p.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l := p.pop(); l != nil {
		return l, nil
	}
	l, err := newLane(p.function)
	if err != nil {
		<-p.turns
	}
	return l, err
}

func (p *lanes) pop() *lane {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	l := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return l
}

func (p *lanes) put(l *lane) {
	p.mutex.Lock()
	p.idle = append(p.idle, l)
	p.mutex.Unlock()
	<-p.turns
}

// close frees the lanes that are not in use.
func (p *lanes) close() (err error) {
	for l := p.pop(); l != nil; l = p.pop() {
		err = errors.Join(err, l.close())
	}
	return err
}
