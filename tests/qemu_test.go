package tests

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/tests/internal/trial"
)

// runnerPath outlives the test that builds the runner.
var runnerPath string

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "trivet-runner")
	if err != nil {
		log.Fatal(err)
	}
	runnerPath = filepath.Join(folder, "runner")
	m.Run()
	if err := os.RemoveAll(folder); err != nil {
		log.Fatal(err)
	}
}

var buildRunner = sync.OnceValue(func() error {
	build := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", runnerPath, "./internal/runner")
	build.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the runner for arm64: %w\n%s", err, output)
	}
	return nil
})

func runUnderQEMU(t *testing.T, path string, calls []trial.Call) (verdicts []string) {
	require.NoError(t, buildRunner())
	var input, problems bytes.Buffer
	require.NoError(t, gob.NewEncoder(&input).Encode(calls))
	runner := exec.CommandContext(t.Context(), "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", runnerPath, path)
	runner.Stdin, runner.Stderr = &input, &problems
	output, err := runner.Output()
	for line := range bytes.Lines(output) {
		verdicts = append(verdicts, "")
		require.NoError(t, json.Unmarshal(line, &verdicts[len(verdicts)-1]))
	}
	if len(verdicts) < len(calls) {
		t.Fatalf("the runner ended in %s: %v\n%s", calls[len(verdicts)].Function, err, &problems)
	}
	return verdicts
}
