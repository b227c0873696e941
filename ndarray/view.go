package ndarray

import "fmt"

// Reshape returns a view of the same elements in another shape.
func (a *NDArray) Reshape(shape ...int) (*NDArray, error) {
	if a == nil {
		return nil, errNil
	}
	view, err := describe(a.device, a.dtype, shape)
	if err != nil {
		return nil, err
	}
	if view.length != a.length {
		return nil, fmt.Errorf("cannot reshape %v (%d elements) to %v (%d)", a.shape, a.length, view.shape, view.length)
	}
	return view.share(a, 0), nil
}

// Slice returns a view of positions [start, end) of the first axis.
func (a *NDArray) Slice(start, end int) (*NDArray, error) {
	if a == nil {
		return nil, errNil
	}
	if len(a.shape) == 0 || start < 0 || end < start || end > a.shape[0] {
		return nil, fmt.Errorf("cannot slice [%d:%d] from shape %v", start, end, a.shape)
	}
	shape := a.Shape()
	shape[0] = end - start
	return a.View(start*(a.ByteSize()/max(a.shape[0], 1)), a.dtype, shape...)
}

// View returns an array of any type and shape over a's memory, starting offset bytes into it.
func (a *NDArray) View(offset int, dtype DType, shape ...int) (*NDArray, error) {
	if a == nil {
		return nil, errNil
	}
	view, err := describe(a.device, dtype, shape)
	if err != nil {
		return nil, err
	}
	if offset < 0 || offset > a.ByteSize()-view.ByteSize() {
		return nil, fmt.Errorf("a view of %d bytes at offset %d does not fit in %d", view.ByteSize(), offset, a.ByteSize())
	}
	if view.length > 0 && (a.Address()+uintptr(offset))%uintptr(dtype.Size()) != 0 {
		return nil, fmt.Errorf("a view at offset %d is not aligned for %v", offset, dtype)
	}
	return view.share(a, offset), nil
}

// share gives a the memory of parent from offset on.
func (a *NDArray) share(parent *NDArray, offset int) *NDArray {
	a.owner = parent.owner
	if a.device.Kind == CPU {
		end := offset + a.ByteSize()
		a.host = parent.host[offset:end:end]
	} else {
		a.address = parent.address + uintptr(offset)
	}
	return a
}
