package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
)

// buffer is device memory that passes between the parts of a flow.
type buffer struct {
	memory  *ndarray.NDArray
	offset  int
	address uintptr
	holders int
}

// value is one of a flow's values. It is only ever written in a buffer of its own that no other value holds. So one that
// a loop carries takes turns between two, the same in every run, and a GPU replays its graphs.
type value struct {
	buffer *buffer // may be nil if it has no elements
	own    []*buffer
}

func (v *value) hold(b *buffer) {
	if v.buffer != nil {
		v.buffer.holders--
	}
	if v.buffer = b; b != nil {
		b.holders++
	}
}

func (f *flow) addressOf(value int) uintptr {
	if b := f.values[value].buffer; b != nil {
		return b.address
	}
	return f.lane.scratch.Address()
}

func (f *flow) view(b *buffer, offset int, dtype ndarray.DType, shape ...int) (*ndarray.NDArray, error) {
	if b == nil {
		return f.lane.scratch.View(0, dtype, shape...)
	}
	return b.memory.View(b.offset+offset, dtype, shape...)
}

// reserve is the lane's, in the middle of a run.
func (f *flow) reserve(ctx context.Context, memory **ndarray.NDArray, size int) error {
	if *memory != nil && (*memory).ByteSize() > size {
		return nil
	}
	if err := f.wait(ctx); err != nil { // a GPU may still be using what is freed
		return err
	}
	return f.lane.reserve(memory, size)
}

// renew gives v a buffer to write size bytes in.
func (f *flow) renew(ctx context.Context, v *value, size int) error {
	v.hold(nil)
	free := slices.IndexFunc(v.own, func(b *buffer) bool { return b.holders == 0 })
	if free < 0 {
		free, v.own = len(v.own), append(v.own, new(buffer))
	}
	b := v.own[free]
	if err := f.reserve(ctx, &b.memory, size); err != nil {
		return err
	}
	b.address = b.memory.Address()
	v.hold(b)
	return nil
}

// grow makes room for size bytes in a buffer, and keeps the first that are used.
func (f *flow) grow(ctx context.Context, b *buffer, used, size int) error {
	if b.memory.ByteSize() > size {
		return nil
	}
	memory, err := allocate(f.lane.device, size+used/2)
	if err != nil {
		return err
	}
	old := *b
	b.memory, b.address = memory, memory.Address()
	if err = f.copyBytes(ctx, b, 0, &old, used); err == nil {
		err = f.wait(ctx)
	}
	return errors.Join(err, old.memory.Close())
}

// join appends one trip's piece to a loop's result.
func (f *flow) join(ctx context.Context, op *program.Op) error {
	sizes, shape, whole := f.now.sizes, op.Sizes[1:], &f.values[op.To[0]]
	rows, more := f.now.symbols[op.Symbols[0]], sizes[shape[0]]
	for axis := 1; axis < len(shape); axis++ {
		if before := f.now.symbols[op.Symbols[axis]]; rows > 0 && before != sizes[shape[axis]] {
			return fmt.Errorf("%q must have the same extents in every trip, and axis %d has %d after %d", op.Name, axis, sizes[shape[axis]], before)
		}
		f.set(op.Symbols[axis], sizes[shape[axis]])
	}
	row, err := byteCount(sizes[op.Sizes[0]], shape[1:], sizes)
	used, added := int(rows)*row, int(more)*row
	switch {
	case err != nil:
	case more < 0 || rows+more > program.MaxExtent:
		err = errors.New("it has more than 2^48 rows")
	case rows == 0 || whole.buffer == nil:
		err = f.renew(ctx, whole, used+added)
	default:
		err = f.grow(ctx, whole.buffer, used, used+added)
	}
	if err != nil {
		return fmt.Errorf("memory for %d rows of %q: %w", rows+more, op.Name, err)
	}
	f.set(op.Symbols[0], rows+more)
	return f.copyBytes(ctx, whole.buffer, used, f.values[op.From[0]].buffer, added)
}

// copyBytes queues a copy of src's first bytes to an offset in dst.
func (f *flow) copyBytes(ctx context.Context, dst *buffer, offset int, src *buffer, size int) error {
	if size == 0 {
		return nil
	}
	if src != nil && f.lane.device.Kind == ndarray.CPU {
		return f.lane.stream.Upload(dst.address+uintptr(offset), unsafe.Slice((*byte)(hostmem.Pointer(src.address)), size))
	}
	to, err := f.view(dst, offset, ndarray.Uint8, size)
	if err != nil {
		return err
	}
	return f.copyOut(ctx, to, src)
}

// copyOut queues a copy that fills an array.
func (f *flow) copyOut(ctx context.Context, dst *ndarray.NDArray, src *buffer) error {
	if dst.Len() == 0 {
		return nil
	}
	if src != nil && dst.Device().Kind == ndarray.CPU {
		data, err := dst.Bytes()
		if err != nil {
			return err
		}
		return f.lane.stream.Download(data, src.address)
	}
	from, err := f.view(src, 0, dst.DType(), dst.Shape()...)
	if err != nil {
		return err
	}
	return ndarray.Copy(ctx, dst, from)
}
