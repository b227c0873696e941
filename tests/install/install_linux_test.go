// Package install_test installs Trivet as a new user would, outside the checkout, and does the main job with it.
package install_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/decodertest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/serialize"
)

const (
	module  = "github.com/trivet/trivet"
	version = "v0.0.1"
	// maxServiceBytes bounds a stripped program that opens modules and runs them on any device.
	maxServiceBytes = 8_000_000
)

func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), name, args...)
	command.Dir, command.Stderr = dir, &stderr
	output, err := command.Output()
	require.NoError(t, err, "%s: %s", command, &stderr)
	return strings.TrimSpace(string(output))
}

// publish tags the working tree, as it is now, in a repository of its own, and returns that repository.
// From then on, git finds the module there and nowhere else.
func publish(t *testing.T) string {
	root, repository := testenv.Root(t), filepath.Join(t.TempDir(), "trivet")
	config := filepath.Join(t.TempDir(), "gitconfig")
	t.Setenv("GIT_CONFIG_GLOBAL", config)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_ALLOW_PROTOCOL", "file")
	git := func(args ...string) { run(t, filepath.Dir(repository), "git", args...) }
	git("config", "--global", "user.name", "test")
	git("config", "--global", "user.email", "test@example.invalid")
	git("config", "--global", "url.file://"+repository+".insteadOf", "https://"+module)
	git("init", repository)
	git("-C", repository, "--work-tree", root, "add", "--all")
	git("-C", repository, "commit", "-m", "Release")
	git("-C", repository, "tag", version)
	return repository
}

// isolateGo keeps the made-up version out of the real module cache, which still serves the dependencies.
func isolateGo(t *testing.T) {
	cache, proxy := run(t, "", "go", "env", "GOMODCACHE"), run(t, "", "go", "env", "GOPROXY")
	t.Setenv("GOPROXY", "file://"+filepath.Join(cache, "cache", "download")+","+proxy)
	t.Setenv("GOMODCACHE", t.TempDir())
	t.Setenv("GOPRIVATE", module)
	t.Setenv("GOSUMDB", "off")
	t.Setenv("GOWORK", "off")
	t.Setenv("GOFLAGS", "-modcacherw -trimpath") // with no paths in it, the build cache serves the next run too
	t.Setenv("CGO_ENABLED", "0")
}

// newService returns the folder of a new Go module that holds a user's program.
func newService(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "my service")
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	run(t, dir, "go", "mod", "init", "example.com/service")
	return dir
}

// mainJob compiles a model with the command, and serves it from the user's program with no tool on PATH.
func mainJob(t *testing.T, trivet, dir string) {
	fixture := testenv.Testdata(t, "onnx", "resnet_tiny")
	assert.Contains(t, run(t, dir, trivet, "--version"), version)
	run(t, dir, trivet, "compile", filepath.Join(fixture, "model.onnx"), "-o", "model.trivet", "--target", "cpu:native")
	run(t, dir, "go", "build", "-mod=mod", "-ldflags=-s -w", "-o", "service")
	run(t, dir, "env", "-i", "PATH=", "./service", "model.trivet", filepath.Join(fixture, "inputs", "image.npy"), "logits.npy")

	want, err := serialize.LoadArray(filepath.Join(fixture, "outputs", "logits.npy"))
	require.NoError(t, err)
	got, err := serialize.LoadArray(filepath.Join(dir, "logits.npy"))
	require.NoError(t, err)
	testenv.CloseArrays(t, want, got, testenv.Model)

	run(t, dir, trivet, "compile", filepath.Join(fixture, "model.onnx"), "-o", "blas.trivet", "--target", "cpu:native", "--extern", "blas")
	refusal, err := exec.CommandContext(t.Context(), filepath.Join(dir, "service"), filepath.Join(dir, "blas.trivet")).CombinedOutput()
	require.Error(t, err)
	assert.Regexp(t, `"trivet.contrib.blas.matmul".*import _ "`+module+`/contrib/blas"`, string(refusal))

	service, err := os.Stat(filepath.Join(dir, "service"))
	require.NoError(t, err)
	t.Logf("the service takes %d bytes", service.Size())
	assert.LessOrEqual(t, service.Size(), int64(maxServiceBytes))
}

// runAndGenerate compiles and runs a quantised model and a decoder with the command. ONNX Runtime gave their expected results.
func runAndGenerate(t *testing.T, trivet, dir string) {
	const oneCode = 0.025 // of the largest logit, as its fixture allows
	fixture := testenv.Testdata(t, "onnx", "quantised", "qdq_cnn_u8")
	run(t, dir, trivet, "compile", filepath.Join(fixture, "model.onnx"), "-o", "int8.trivet", "--target", "cpu:native")
	run(t, dir, trivet, "run", "int8.trivet", "--input", filepath.Join(fixture, "inputs"), "--output", "outputs.npz")
	want, err := serialize.LoadArray(filepath.Join(fixture, "outputs", "logits.npy"))
	require.NoError(t, err)
	got, err := serialize.LoadArrays(filepath.Join(dir, "outputs.npz"))
	require.NoError(t, err)
	testenv.CloseArrays(t, want, got["logits"], oneCode)

	prompt, tokens := decodertest.Greedy(t, decodertest.Names[0])
	commas := strings.NewReplacer(" ", ",", "[", "", "]", "")
	run(t, dir, trivet, "compile", decodertest.Path(t, decodertest.Names[0]), "-o", "decoder.trivet", "--target", "cpu:native")
	report := run(t, dir, trivet, "generate", "decoder.trivet", "--tokens", commas.Replace(fmt.Sprint(prompt)), "--max-tokens", fmt.Sprint(len(tokens)), "--json")
	var generated struct{ Tokens []int }
	require.NoError(t, json.Unmarshal([]byte(report), &generated))
	assert.Equal(t, tokens, generated.Tokens)
}

func TestInstall(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the whole project twice")
	}
	for _, program := range []string{"git", "go", "cc"} {
		testenv.Program(t, program)
	}
	isolateGo(t)
	repository := publish(t)

	t.Run("from git", func(t *testing.T) {
		dir, bin := newService(t), t.TempDir()
		t.Setenv("GOBIN", bin)
		run(t, dir, "go", "install", module+"/cmd/trivet@"+version)
		run(t, dir, "go", "get", module+"@"+version)
		mainJob(t, filepath.Join(bin, "trivet"), dir)
		runAndGenerate(t, filepath.Join(bin, "trivet"), dir)
	})

	t.Run("from the release archive", func(t *testing.T) {
		run(t, repository, "git", "reset", "--hard")
		dir, unpacked := newService(t), t.TempDir()
		archive := run(t, repository, "scripts/release")
		run(t, filepath.Dir(archive), "sha256sum", "--check", archive+".sha256")
		run(t, unpacked, "tar", "--strip-components=1", "-xf", archive)
		run(t, dir, "go", "mod", "edit", "-replace", module+"="+unpacked)
		mainJob(t, filepath.Join(unpacked, "bin", "trivet"), dir)
		runAndGenerate(t, filepath.Join(unpacked, "bin", "trivet"), dir)
	})
}
