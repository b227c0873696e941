package tests

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/tests/internal/trial"
)

// runnerFolder outlives the tests that build the runners.
var runnerFolder string

func TestMain(m *testing.M) {
	var err error
	if runnerFolder, err = os.MkdirTemp("", "trivet-runner"); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := os.RemoveAll(runnerFolder); err != nil {
		log.Fatal(err)
	}
}

// guest is a system that Linux can stand in for, and the way to build programs for it.
type guest struct {
	name, goos, goarch string
	static             bool
	linkFlags          string
	// launcher skips the test if a tool is missing, or returns what starts a program there.
	launcher func(t *testing.T) launcher

	building sync.Mutex
}

type launcher func(program string, args ...string) *exec.Cmd

var (
	staticArm = &guest{name: "static_arm64", goos: "linux", goarch: "arm64", static: true, launcher: underQEMU()}
	glibcArm  = &guest{name: "glibc_arm64", goos: "linux", goarch: "arm64", launcher: underQEMU("-L", "/usr/aarch64-linux-gnu")}
	windows   = &guest{name: "windows", goos: "windows", goarch: "amd64", launcher: underWine}
)

func underQEMU(flags ...string) func(*testing.T) launcher {
	return func(t *testing.T) launcher {
		qemu := testenv.Program(t, "qemu-aarch64")
		return func(program string, args ...string) *exec.Cmd {
			return exec.CommandContext(t.Context(), qemu, slices.Concat(flags, []string{program}, args)...)
		}
	}
}

func needLinuxOnX86(t *testing.T) {
	if goruntime.GOOS != "linux" || goruntime.GOARCH != "amd64" {
		t.Skip("other systems are tried from linux/amd64")
	}
}

// goTool runs "go build" or "go test" for the guest.
func (g *guest) goTool(t *testing.T, verb string, args ...string) {
	flags := []string{verb, "-buildvcs=false", "-ldflags=-w " + g.linkFlags}
	if g.static {
		flags = append(flags, "-tags=trivet_static")
	}
	command := exec.CommandContext(t.Context(), testenv.Program(t, "go"), append(flags, args...)...)
	command.Env = append(os.Environ(), "GOOS="+g.goos, "GOARCH="+g.goarch, "CGO_ENABLED=0")
	output, err := command.CombinedOutput()
	require.NoError(t, err, "go %s for %s: %s", verb, g.name, output)
}

// runner returns the path of the guest's build of internal/runner.
func (g *guest) runner(t *testing.T) string {
	g.building.Lock()
	defer g.building.Unlock()
	path := filepath.Join(runnerFolder, g.name+".exe")
	if _, err := os.Stat(path); err != nil {
		g.goTool(t, "build", "-o", path, "./internal/runner")
	}
	return path
}

// run makes calls of the module at path, and returns what went wrong with each, or "".
func (g *guest) run(t *testing.T, path string, calls []trial.Call, flags ...string) (verdicts []string) {
	needLinuxOnX86(t)
	var input, problems bytes.Buffer
	require.NoError(t, gob.NewEncoder(&input).Encode(calls))
	runner := g.launcher(t)(g.runner(t), append(flags, path)...)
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

func (g *guest) check(t *testing.T, path string, calls []trial.Call, flags ...string) {
	reportVerdicts(t, calls, g.run(t, path, calls, flags...))
}

func reportVerdicts(t *testing.T, calls []trial.Call, verdicts []string) {
	t.Helper()
	for i, verdict := range verdicts {
		if verdict != "" {
			t.Errorf("%s: %s", calls[i].Function, verdict)
		}
	}
}
