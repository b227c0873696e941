package gpudevice

import (
	"context"
	"sync"
)

// pool lends out a bounded number of resources, made when first needed.
type pool[T any] struct {
	permits chan struct{}
	create  func() (T, error)
	mutex   sync.Mutex
	idle    []T
}

func (p *pool[T]) init(limit int, create func() (T, error)) {
	p.permits, p.create = make(chan struct{}, limit), create
}

func (p *pool[T]) get(ctx context.Context) (resource T, err error) {
	if err := ctx.Err(); err != nil {
		return resource, err
	}
	select {
	case p.permits <- struct{}{}:
	case <-ctx.Done():
		return resource, ctx.Err()
	}
	p.mutex.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		resource, p.idle = p.idle[last], p.idle[:last]
		p.mutex.Unlock()
		return resource, nil
	}
	p.mutex.Unlock()
	if resource, err = p.create(); err != nil {
		<-p.permits
	}
	return resource, err
}

func (p *pool[T]) put(resource T) {
	p.mutex.Lock()
	p.idle = append(p.idle, resource)
	p.mutex.Unlock()
	<-p.permits
}
