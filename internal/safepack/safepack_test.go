package safepack_test

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/trivet/trivet/internal/safepack"
)

type record struct {
	Name    string
	Small   int8
	Large   uint64
	Real    float64
	Half    float32
	Flag    bool
	Numbers []int64
	Next    *struct{ Words []string }
}

func TestRecordsSurviveAndNoPrefixPasses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encoded, err := safepack.Marshal(rapid.Make[record]().Draw(t, "record"))
		require.NoError(t, err)
		var decoded record
		require.NoError(t, safepack.Unmarshal(encoded, &decoded))
		again, err := safepack.Marshal(decoded)
		require.NoError(t, err)
		require.Equal(t, encoded, again)
		require.Error(t, safepack.Check(encoded[:rapid.IntRange(0, len(encoded)-1).Draw(t, "cut")]))
	})
}

func TestWhatWouldEndTheProcessIsRefused(t *testing.T) {
	tooMany := append(binary.BigEndian.AppendUint32([]byte{0xdd}, safepack.MaxElements+1), make([]byte, safepack.MaxElements+1)...)
	for _, c := range []struct {
		data []byte
		want string
	}{
		{[]byte("\x81\xa7Numbers\xdd\xff\xff\xff\xff"), "longer than the bytes left"},
		{[]byte("\x81\xa4Name\xdb\xff\xff\xff\xff"), "longer than the bytes left"},
		{append([]byte("\x81\xa7skipped"), bytes.Repeat([]byte{0x91}, 1<<20)...), "nested more than 32 deep"},
		{tooMany, "array elements"},
		{[]byte{0xc7, 0, 0}, "extension"},
	} {
		assert.ErrorContains(t, safepack.Unmarshal(c.data, new(record)), c.want)
	}
}

func FuzzUnmarshal(f *testing.F) {
	seed, err := safepack.Marshal(record{Name: "x", Real: 1, Numbers: []int64{1, -300, 1 << 40}})
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var decoded record
		if safepack.Unmarshal(data, &decoded) == nil {
			require.LessOrEqual(t, len(decoded.Name)+len(decoded.Numbers), len(data))
		}
	})
}
