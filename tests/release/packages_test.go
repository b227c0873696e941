package release

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

const module = "github.com/trivet/trivet"

// goTool runs the go command at the top of the repository, and returns its output.
func goTool(t *testing.T, env []string, args ...string) []byte {
	t.Helper()
	command := exec.CommandContext(t.Context(), testenv.Program(t, "go"), args...)
	var complaints bytes.Buffer
	command.Dir, command.Env, command.Stderr = testenv.Root(t), append(os.Environ(), env...), &complaints
	output, err := command.Output()
	require.NoError(t, err, "go %s\n%s", strings.Join(args, " "), &complaints)
	return output
}

type goPackage struct {
	ImportPath, Name, Dir, Doc, Export string
	Deps, TestGoFiles, XTestGoFiles    []string
}

func list(t *testing.T, args ...string) (packages []goPackage) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(goTool(t, nil, append([]string{"list", "-json=ImportPath,Name,Dir,Doc,Export,Deps,TestGoFiles,XTestGoFiles"}, args...)...)))
	for decoder.More() {
		var p goPackage
		require.NoError(t, decoder.Decode(&p))
		packages = append(packages, p)
	}
	return packages
}

// folder returns where one of this module's packages is, and "" for any other.
func folder(importPath string) string {
	if importPath == module {
		return "."
	}
	if rest, ours := strings.CutPrefix(importPath, module+"/"); ours {
		return rest
	}
	return ""
}

// publicPackages returns those that other modules can import.
func publicPackages(t *testing.T) []goPackage {
	return slices.DeleteFunc(list(t, "./..."), func(p goPackage) bool {
		parts := strings.Split(folder(p.ImportPath), "/")
		return p.Name == "main" || parts[0] == "tests" || slices.Contains(parts, "internal")
	})
}

// layers lists the public packages. Each may depend only on those in earlier rows.
var layers = [][]string{
	{"ndarray"},
	{"ndarray/dlpack", "ndarray/ndgonum", "ndarray/ndimage", "serialize"},
	{"runtime/packed"},
	{"runtime/registry"},
	{"runtime"},
	{"runtime/plan", "runtime/rocm/codeobject"},
	{"runtime/cpu", "runtime/cuda", "runtime/rocm", "runtime/vulkan"},
	{"runtime/rocm/emulator", "runtime/tvmlib"},
	{".", "text/chat", "text/tokenizer"},
	{"text/embed", "text/generate"},
	{"te"},
	{"ops"},
	{"onnx", "opspec"},
	{"contrib/blas", "contrib/cudnn", "contrib/miopen"},
	{"compiler"},
}

func layerOf(importPath string) int {
	return slices.IndexFunc(layers, func(row []string) bool { return slices.Contains(row, folder(importPath)) })
}

func TestAPackageDependsOnlyOnEarlierLayers(t *testing.T) {
	for _, p := range publicPackages(t) {
		own := layerOf(p.ImportPath)
		require.GreaterOrEqual(t, own, 0, "give %s a place in layers", p.ImportPath)
		for _, dependency := range p.Deps {
			assert.Less(t, layerOf(dependency), own, "%s depends on %s", p.ImportPath, dependency)
		}
	}
}

func TestInternalPackagesAreBelowTheCompilerAndTheDevices(t *testing.T) {
	above := []string{"compiler", "te", "ops", "onnx", "opspec", "runtime/cpu", "runtime/cuda", "runtime/rocm", "runtime/rocm/emulator", "runtime/vulkan"}
	for _, p := range list(t, "./internal/...") {
		if !strings.HasPrefix(folder(p.ImportPath), "internal/testing/") {
			for _, dependency := range p.Deps {
				assert.NotContains(t, above, folder(dependency), "a dependency of %s", p.ImportPath)
			}
		}
	}
}

func TestProgramsLinkOnlyWhatTheyNeed(t *testing.T) {
	forCommand := []string{"github.com/spf13/", "github.com/schollz/", "github.com/dustin/", "github.com/stretchr/", "testing"}
	for pattern, unwanted := range map[string][]string{
		".":                append(forCommand, module+"/internal/ir", module+"/internal/amdgpu", module+"/runtime/tvmlib", "gonum.org/", "google.golang.org/", "net"),
		"./compiler":       append(forCommand, module+"/contrib", module+"/onnx"),
		"./text/embed":     {module + "/compiler", module + "/internal/ir"},
		"./text/generate":  {module + "/compiler", module + "/internal/ir"},
		"./examples/serve": {module + "/compiler", module + "/internal/ir"},
	} {
		for _, dependency := range list(t, pattern)[0].Deps {
			for _, prefix := range unwanted {
				assert.False(t, strings.HasPrefix(dependency, prefix), "%s depends on %s", pattern, dependency)
			}
		}
	}
}

func TestTheStaticTagLeavesPuregoOutOfEveryPackage(t *testing.T) {
	const purego = "github.com/ebitengine/purego"
	assert.Contains(t, list(t, ".")[0].Deps, purego)
	for _, p := range list(t, "-tags=trivet_static", "./...") {
		assert.NotContains(t, p.Deps, purego, p.ImportPath)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
}
