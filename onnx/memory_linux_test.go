package onnx_test

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/onnx"
)

func TestAModelTooLongForTheMemoryIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a model of 262,000 nodes")
	}
	const capped = "TRIVET_TEST_CAPPED"
	if os.Getenv(capped) == "" {
		command := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -d 1048576 && exec "$0" -test.run "$1"`, os.Args[0], t.Name())
		command.Env = append(os.Environ(), capped+"=1")
		printed, err := command.CombinedOutput()
		require.NoError(t, err, "%.2000s", printed)
		return
	}
	maps, convolutions := growingGraphs[0], growingGraphs[2]
	for _, data := range [][]byte{maps.model(262_000), convolutions.model(9000)} {
		_, err := onnx.Read(bytes.NewReader(data))
		assert.ErrorContains(t, err, "nodes need more memory to compile")
	}
	read(t, maps.model(3000))
}
