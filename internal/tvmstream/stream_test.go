package tvmstream

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

const sample = "\xfe\xff\xff\xff" + "\x03\x40\x01\x00" +
	"\x02\x00\x00\x00\x00\x00\x00\x00" + "\x02\x00\x00\x00\x00\x00\x00\x00hi" + "\x00\x00\x00\x00\x00\x00\x00\x00"

func TestEncoding(t *testing.T) {
	var buffer bytes.Buffer
	w := NewWriter(&buffer)
	w.Int32(-2)
	w.DType(DType{3, 64, 1})
	w.Texts([]string{"hi", ""})
	require.NoError(t, w.Err())
	require.Equal(t, sample, buffer.String())

	buffer.WriteString("next")
	r := NewReader(iotest.OneByteReader(&buffer), -1)
	require.Equal(t, int32(-2), r.Int32())
	require.Equal(t, DType{3, 64, 1}, r.DType())
	require.Equal(t, []string{"hi", ""}, r.Texts())
	require.NoError(t, r.Err())
	require.Equal(t, "next", buffer.String())
}

func TestCutDataIsRefused(t *testing.T) {
	for cut := range len(sample) {
		r := NewReader(bytes.NewBufferString(sample[:cut]), -1)
		r.Int32()
		r.DType()
		r.Texts()
		require.ErrorIs(t, r.Err(), io.ErrUnexpectedEOF, "cut at %d", cut)
	}
}

func TestFalseLengthIsNotAllocated(t *testing.T) {
	const exabyte = "\x00\x00\x00\x00\x00\x00\x00\x10"
	for _, source := range []io.Reader{
		bytes.NewBufferString(exabyte),
		iotest.OneByteReader(bytes.NewBufferString(exabyte)),
	} {
		r := NewReader(source, -1)
		require.Nil(t, r.Bytes())
		require.ErrorIs(t, r.Err(), io.ErrUnexpectedEOF)
	}
}
