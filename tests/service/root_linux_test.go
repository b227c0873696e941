package service

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/serialize"
)

func run(t *testing.T, name string, args ...string) (string, error) {
	output, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	return string(output), err
}

// bareRoot returns a folder with a service, its files, and the parts of glibc that it links.
func bareRoot(t *testing.T) string {
	root := t.TempDir()
	install := func(from, to string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, to)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, to), must(os.ReadFile(from)), 0o755))
	}
	folder := testenv.Testdata(t, "onnx", "resnet_tiny")
	install(save(t, "cpu", must(onnx.ReadFile(filepath.Join(folder, "model.onnx")))), "model.trivet")
	install(filepath.Join(folder, "inputs", "image.npy"), "image.npy")

	t.Setenv("CGO_ENABLED", "0")
	output, err := run(t, testenv.Program(t, "go"), "build", "-o", filepath.Join(root, "service"), "testdata/service.go")
	require.NoError(t, err, output)
	output, err = run(t, testenv.Program(t, "ldd"), filepath.Join(root, "service"))
	require.NoError(t, err, output)
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(output, -1) {
		require.Regexp(t, `^(ld-linux|lib(c|dl|pthread)\.so)`, filepath.Base(library))
		install(library, library)
	}
	return root
}

func TestAServiceRunsInAReadOnlyRootWithOnlyGlibc(t *testing.T) {
	testenv.Slow(t)
	// The mounts are in a namespace of the script's own, and end with it.
	inRoot := func(root, script string) (string, error) {
		const readOnly = `PATH=$PATH:/usr/sbin; mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && ! touch "$0/x" 2>/dev/null && `
		return run(t, "unshare", "--map-root-user", "--mount", "sh", "-c", readOnly+script, root)
	}
	if output, err := inRoot(t.TempDir(), "true"); err != nil {
		t.Skipf("needs user namespaces: %v: %s", err, output)
	}
	const serve = `env -i "$(command -v chroot)" "$0" /service /model.trivet /image.npy`
	root := bareRoot(t)

	output, err := inRoot(root, serve)
	require.NoError(t, err, output)
	var got []float32
	require.NoError(t, json.Unmarshal([]byte(output), &got), output)
	want := must(serialize.LoadArray(testenv.Testdata(t, "onnx", "resnet_tiny", "outputs", "logits.npy")))
	testenv.Close(t, must(ndarray.Data[float32](want)), got, testenv.Model)
}
