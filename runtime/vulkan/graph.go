package vulkan

import (
	"github.com/trivet/trivet/internal/gpudevice"
)

func (d *device) BeginCapture(handle gpudevice.StreamHandle) error {
	return d.with(handle, func(s *stream) error {
		s.end()
		err := s.begin(submitOften)
		s.capturing = err == nil
		return err
	})
}

func (d *device) EndCapture(handle gpudevice.StreamHandle) (graph gpudevice.GraphHandle, err error) {
	err = d.with(handle, func(s *stream) error {
		r := s.open
		s.open, s.capturing = nil, false
		if err := r.end(); err != nil {
			r.destroy()
			return err
		}
		graph = d.graphs.add(r)
		return nil
	})
	return graph, err
}

func (d *device) LaunchGraph(graph gpudevice.GraphHandle, handle gpudevice.StreamHandle) error {
	r, err := d.graphs.get(graph)
	if err != nil {
		return err
	}
	return d.with(handle, func(s *stream) error {
		s.end()
		s.ready = append(s.ready, r.buffer)
		s.advance()
		return s.failure
	})
}

func (d *device) DestroyGraph(graph gpudevice.GraphHandle) error {
	r, err := d.graphs.remove(graph)
	if err == nil {
		d.finish()
		r.destroy()
	}
	return err
}
