//go:build linux && amd64

package release

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/serialize"
)

// props are the files that the manual's code may open, and the fixtures that play their parts. Beside them are
// model.trivet, minilm.trivet, decoder.trivet and model.safetensors.
var props = map[string]string{
	"model.onnx":            "testdata/onnx/resnet_tiny/model.onnx",
	"decoder.onnx":          "testdata/onnx/decoders/llama_optimum/model.onnx",
	"image.npy":             "testdata/onnx/resnet_tiny/inputs/image.npy",
	"minilm.onnx":           "testdata/onnx/bert_tiny/model.onnx",
	"input_ids.npy":         "testdata/onnx/bert_tiny/inputs/input_ids.npy",
	"attention_mask.npy":    "testdata/onnx/bert_tiny/inputs/attention_mask.npy",
	"token_type_ids.npy":    "testdata/onnx/bert_tiny/inputs/token_type_ids.npy",
	"tokenizer.json":        "text/tokenizer/testdata/small.json",
	"kernels.so":            "runtime/tvmlib/testdata/v0.19.0/llvm.so",
	"kernels.hsaco":         "testdata/tvm/v0.19.0/kernels.hsaco",
	"kernels.tvm_meta.json": "testdata/tvm/v0.19.0/kernels.tvm_meta.json",
	"vadd.hipfb":            "testdata/amdgpu/plain.hipfb",
}

// manual returns the paths of the README and the pages.
func manual(t *testing.T) []string {
	paths, err := filepath.Glob(filepath.Join(testenv.Root(t), "docs", "*.md"))
	require.NoError(t, err)
	return append(paths, filepath.Join(testenv.Root(t), "README.md"))
}

// Each page becomes a package in a module of its own, as a reader's would be. See page for how.
func TestTheManualsCodeRuns(t *testing.T) {
	testenv.Slow(t)
	testenv.Program(t, "cc")
	work, scene, known := t.TempDir(), setScene(t), importable(t)
	var names []string
	var imports, table strings.Builder
	for _, file := range manual(t) {
		name := strings.ToLower(strings.TrimSuffix(filepath.Base(file), ".md"))
		p, err := readPage(file, string(read(t, file)))
		require.NoError(t, err)
		if p == nil {
			continue
		}
		source, err := p.source(known)
		require.NoError(t, err)
		require.NoError(t, os.CopyFS(filepath.Join(work, name), os.DirFS(scene)))
		write(t, filepath.Join(work, name, "page.go"), source)
		write(t, filepath.Join(work, name, "every.go"), string(read(t, "testdata/manual/every.go")))
		if own, err := os.ReadFile("testdata/manual/" + name + ".go"); err == nil {
			write(t, filepath.Join(work, name, "own.go"), string(own))
		}
		fmt.Fprintf(&imports, "import p%d %q\n", len(names), "manual/"+name)
		fmt.Fprintf(&table, "%q: p%d.Run,\n", name, len(names))
		names = append(names, name)
	}
	require.NotEmpty(t, names)
	write(t, filepath.Join(work, "main.go"), fmt.Sprintf(runner, &imports, &table))
	write(t, filepath.Join(work, "go.mod"), "module manual\ngo 1.26.0\n")
	write(t, filepath.Join(work, "go.work"), fmt.Sprintf("go 1.26.0\nuse .\nuse %q\n", testenv.Root(t)))
	goTool(t, []string{"GOWORK=" + filepath.Join(work, "go.work")}, "build", "-buildvcs=false", "-o", filepath.Join(work, "run"), "manual")

	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), filepath.Join(work, "run"), name)
			command.Dir = filepath.Join(work, name)
			output, err := command.CombinedOutput()
			if err != nil && strings.Contains(string(output), "install") {
				testenv.Missing(t, "%s", output)
			}
			require.NoError(t, err, "%s", output)
			t.Logf("%s", output)
		})
	}
}

const runner = `package main
import ("log"; "os")
%s
var pages = map[string]func() error{
%s}
func main() {
	if err := pages[os.Args[1]](); err != nil {
		log.Fatal(err)
	}
}
`

// setScene returns a folder with the props.
func setScene(t *testing.T) string {
	scene := t.TempDir()
	for name, fixture := range props {
		write(t, filepath.Join(scene, name), string(read(t, filepath.Join(testenv.Root(t), fixture))))
	}
	for _, name := range []string{"model", "minilm", "decoder"} {
		fn, err := onnx.ReadFile(filepath.Join(scene, name+".onnx"))
		require.NoError(t, err)
		built, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu:native"}}, fn)
		require.NoError(t, err)
		require.NoError(t, built.SaveToFile(filepath.Join(scene, name+".trivet"), ""))
		require.NoError(t, built.Close())
	}
	arrays, err := serialize.LoadArrays(filepath.Join(scene, "image.npy"))
	require.NoError(t, err)
	require.NoError(t, serialize.SaveArrays(filepath.Join(scene, "model.safetensors"), arrays))
	return scene
}

// importable returns the packages that a page may use without importing them, by name.
func importable(t *testing.T) map[string]string {
	known := map[string]string{}
	for _, importPath := range strings.Fields("bytes context embed errors fmt io log maps math net/http os path/filepath slices strings sync time") {
		known[path.Base(importPath)] = importPath
	}
	for _, p := range publicPackages(t) {
		known[p.Name] = p.ImportPath
	}
	return known
}
