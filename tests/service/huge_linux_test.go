package service

import (
	"bytes"
	"os"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// forEachRoomyDevice leaves out the emulator, which would take hours.
func forEachRoomyDevice(t *testing.T, test func(t *testing.T, device string)) {
	if err := hostmem.Check(12 << 30); err != nil || testing.Short() {
		t.Skip("needs 12 GiB of memory, and no -short")
	}
	for _, device := range []string{"cpu", "rocm:0", "cuda:0"} {
		t.Run(device, func(t *testing.T) {
			targetFor(t, device)
			t.Cleanup(debug.FreeOSMemory)
			test(t, device)
		})
	}
}

// sparse returns zeros but for the given elements. Pages that are never written take no memory.
func sparse[T ndarray.Element](t *testing.T, elements map[int]T, shape ...int) *ndarray.NDArray {
	dtype := ndarray.DTypeOf[T]()
	block, err := hostmem.Alloc(must(ndarray.ByteSize(dtype, shape...)))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, block.Free()) })
	array := must(ndarray.FromBytes(dtype, block.Bytes, shape...))
	for at, value := range elements {
		must(ndarray.Data[T](array))[at] = value
	}
	return array
}

// nonzero is the inverse of sparse.
func nonzero[T ndarray.Element](array *ndarray.NDArray) map[int]T {
	const page = 4096
	var zero T
	elements, data, values, zeros := map[int]T{}, must(array.Bytes()), must(ndarray.Data[T](array)), make([]byte, page)
	for start, size := 0, array.DType().Size(); start < len(data) && len(elements) < 100; start += page {
		if bytes.HasPrefix(data[start:], zeros) {
			continue
		}
		for at := start / size; at < min((start+page)/size, len(values)); at++ {
			if values[at] != zero {
				elements[at] = values[at]
			}
		}
	}
	return elements
}

func TestTensorsPast2To31Elements(t *testing.T) {
	const rows, columns, last = 1<<21 + 3, 1 << 10, (1<<21+3)<<10 - 1
	forEachRoomyDevice(t, func(t *testing.T, device string) {
		for name, n := range map[string]te.Expr{"fixed": te.Const(rows), "symbolic": te.Size("n")} {
			t.Run(name, func(t *testing.T) {
				t.Cleanup(debug.FreeOSMemory)
				x, at := te.Placeholder("x", ndarray.Uint8, n, te.Const(columns)), te.Placeholder("at", ndarray.Int64, te.Const(2))
				doubled := ops.Map(te.Expr.Add, x, x).Named("doubled")
				picked := ops.Gather(ops.Reshape(x, te.Shape{n.Mul(te.Const(columns))}), at, 0).Named("picked")
				fn := te.NewFunc("huge", []*te.Tensor{x, at}, doubled, picked, ops.Max(x, 1).Named("largest"))
				got, err := open(t, device, fn).Run(t.Context(), arrays{
					"x":  sparse(t, map[int]uint8{5: 1, 1 << 31: 2, last: 3}, rows, columns),
					"at": must(ndarray.FromSlice([]int64{last, 1 << 31}, 2)),
				})
				if device != "cpu" && name == "symbolic" {
					require.ErrorContains(t, err, "compile for fixed shapes")
					return
				}
				require.NoError(t, err)
				assert.Equal(t, map[int]uint8{5: 2, 1 << 31: 4, last: 6}, nonzero[uint8](got["doubled"]))
				assert.Equal(t, map[int]uint8{0: 3, 1: 2}, nonzero[uint8](got["picked"]))
				assert.Equal(t, map[int]uint8{0: 1, 1 << 21: 2, rows - 1: 3}, nonzero[uint8](got["largest"]))
			})
		}
		t.Run("product", func(t *testing.T) {
			x := te.Placeholder("x", ndarray.Float32, te.Dims(rows, columns)...)
			w := te.Constant("w", sparse(t, map[int]float32{0: 10, columns*16 - 1: 100}, columns, 16))
			got, err := open(t, device, te.NewFunc("huge", []*te.Tensor{x}, ops.MatMul(x, w).Named("y"))).Run(t.Context(), arrays{
				"x": sparse(t, map[int]float32{0: 1, 1 << 31: 2, last: 3}, rows, columns),
			})
			require.NoError(t, err)
			assert.Equal(t, map[int]float32{0: 10, 1 << 25: 20, rows*16 - 1: 300}, nonzero[float32](got["y"]))
		})
	})
}

// The weights are packed, saved and read back, and a second constant lies beyond them.
func TestWeightsPast2GiB(t *testing.T) {
	const features, classes = 1 << 10, 1<<19 + 64
	forEachRoomyDevice(t, func(t *testing.T, device string) {
		x := te.Placeholder("x", ndarray.Float32, te.Dims(1, features)...)
		w := te.Constant("w", sparse(t, map[int]float32{7: 10, features*classes - 1: 100}, features, classes))
		b := te.Constant("b", sparse(t, map[int]float32{classes - 2: 5}, classes))
		path := save(t, device, te.NewFunc("heavy", []*te.Tensor{x}, ops.Map(te.Expr.Add, ops.MatMul(x, w), b).Named("y")))
		assert.Greater(t, must(os.Stat(path)).Size(), int64(2<<30))
		debug.FreeOSMemory()

		model, err := trivet.Open(path, trivet.WithDevice(device))
		require.NoError(t, err)
		defer model.Close()
		got, err := model.Run(t.Context(), arrays{"x": sparse(t, map[int]float32{0: 1, features - 1: 2}, 1, features)})
		require.NoError(t, err)
		assert.Equal(t, map[int]float32{7: 10, classes - 2: 5, classes - 1: 200}, nonzero[float32](got["y"]))
	})
}
