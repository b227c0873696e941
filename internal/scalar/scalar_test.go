package scalar

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/ndarray"
)

func fit[T ndarray.Element](t *testing.T, text string) ([]T, error) {
	t.Helper()
	parsed, err := Parse(text)
	require.NoError(t, err)
	fitted, err := Fit(parsed, ndarray.DTypeOf[T](), 2)
	if err != nil {
		return nil, err
	}
	assert.Equal(t, []int{1, 1}, fitted.Shape())
	return ndarray.Data[T](fitted)
}

func becomes[T ndarray.Element](t *testing.T, text string, want T) {
	t.Helper()
	got, err := fit[T](t, text)
	require.NoError(t, err, text)
	assert.Equal(t, []T{want}, got, text)
}

func isRefused[T ndarray.Element](t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		_, err := fit[T](t, text)
		assert.ErrorContains(t, err, "cannot hold the value", text)
	}
}

func TestAValueTakesItsInputsTypeOrIsRefused(t *testing.T) {
	becomes(t, "16000", int32(16000))
	becomes(t, " 1.6e4", int64(16000))
	becomes(t, "010", uint8(10))
	becomes(t, "9007199254740993", int64(1<<53+1))
	becomes(t, "18446744073709551615", uint64(math.MaxUint64))
	becomes(t, "0.1", float32(0.1))
	becomes(t, "-inf", float32(math.Inf(-1)))
	becomes(t, "True", true)
	becomes(t, "0", false)

	isRefused[int8](t, "128", "0.5", "nan", "inf")
	isRefused[uint64](t, "-1")
	isRefused[int64](t, "9223372036854775808", "1e30")
	isRefused[bool](t, "2")
	isRefused[float32](t, "1e39")
}
