// Package pool lends out a bounded number of resources, which are made when first needed.
package pool

import (
	"context"
	"sync"
)

// Pool is safe for concurrent use. Unlike a [sync.Pool] it drops nothing, and makes callers wait at its limit.
type Pool[T any] struct {
	permits chan struct{}
	create  func() (T, error)
	mutex   sync.Mutex
	idle    []T // a stack, so that a lone caller always gets the warm one
}

// New returns a pool that lends at most limit resources at once.
func New[T any](limit int, create func() (T, error)) *Pool[T] {
	return &Pool[T]{permits: make(chan struct{}, limit), create: create}
}

// Get waits for its turn, and returns a resource to give back with Put.
func (p *Pool[T]) Get(ctx context.Context) (resource T, err error) {
	if err := ctx.Err(); err != nil {
		return resource, err
	}
	select {
	case p.permits <- struct{}{}:
	case <-ctx.Done():
		return resource, ctx.Err()
	}
	if resource, found := p.TakeIdle(); found {
		return resource, nil
	}
	if resource, err = p.create(); err != nil {
		<-p.permits
	}
	return resource, err
}

// Put gives back what Get returned.
func (p *Pool[T]) Put(resource T) {
	p.mutex.Lock()
	p.idle = append(p.idle, resource)
	p.mutex.Unlock()
	<-p.permits
}

// TakeIdle removes a resource that is not in use, if there is one, for the caller to free.
func (p *Pool[T]) TakeIdle() (resource T, found bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return resource, false
	}
	resource, p.idle = p.idle[last], p.idle[:last]
	return resource, true
}
