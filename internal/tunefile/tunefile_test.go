package tunefile

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryVersionUpToTheReadersOwnIsAccepted(t *testing.T) {
	for version := 0; version <= formatVersion+1; version++ {
		_, err := parse(fmt.Appendf(nil, `{"records": [], "trivet_tuning": %d}`, version))
		assert.Equal(t, 1 <= version && version <= formatVersion, err == nil, "version %d: %v", version, err)
	}
	_, err := parse(fmt.Appendf(nil, `{"records": [7], "trivet_tuning": %d}`, formatVersion+1))
	assert.ErrorContains(t, err, "upgrade Trivet")
}

func TestWhatNamesNoKernelIsLeftOutWithAWarning(t *testing.T) {
	file, err := parse([]byte(`{"trivet_tuning": 1, "records": [{}, null, {"kernel": "a"}, {"kernel": "b", "target": "cpu:avx2"}]}`))
	require.NoError(t, err)
	assert.Equal(t, []*Record{{Kernel: "b", Machine: Machine{Target: "cpu:avx2"}}}, file.Records)
	assert.Equal(t, []string{`ignored 3 of 4 tuning records, for lack of a "kernel" or a "target"`}, file.Warnings)
}

func TestTooManyRecordsAreRefused(t *testing.T) {
	_, err := parse([]byte(`{"trivet_tuning": 1, "records": [` + strings.Repeat("{},", maxRecords) + "{}]}"))
	assert.ErrorIs(t, err, errTooMany)
}

func TestWhatCouldNotBeReadBackIsNotWritten(t *testing.T) {
	long := &Record{Note: strings.Repeat("x", maxFileBytes)}
	assert.ErrorContains(t, Write(io.Discard, slices.Values([]*Record{long})), "start another file")
}
