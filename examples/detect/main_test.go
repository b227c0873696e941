package main

import (
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/serialize"
)

func writeNoise(t *testing.T, width, height int) string {
	t.Helper()
	noise, random := image.NewRGBA(image.Rect(0, 0, width, height)), rand.New(rand.NewPCG(1, 2))
	for i := range noise.Pix {
		noise.Pix[i] = uint8(random.Uint32())
		if i%4 == 3 {
			noise.Pix[i] = 255
		}
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "noise.png"))
	require.NoError(t, err)
	require.NoError(t, png.Encode(file, noise))
	require.NoError(t, file.Close())
	return file.Name()
}

func scanBoxes(t *testing.T, text, format string) (boxes [][6]float64) {
	t.Helper()
	for line := range strings.Lines(text) {
		var b [6]float64
		_, err := fmt.Sscanf(line, format, &b[0], &b[1], &b[2], &b[3], &b[4], &b[5])
		require.NoError(t, err, line)
		boxes = append(boxes, b)
	}
	return boxes
}

func TestBoxesMatchONNXRuntime(t *testing.T) {
	python := testenv.Python(t, "onnx", "onnxruntime")
	s := settings{
		pipeline: pipeline{limit: 100, minScore: 0.6, overlap: 0.3},
		model:    testenv.Testdata(t, "onnx", "yolo_tiny", "model.onnx"), targets: "cpu:native",
	}
	photographs := []string{writeNoise(t, 160, 120), writeNoise(t, 71, 90)}
	var printed strings.Builder
	require.NoError(t, run(t.Context(), &printed, s, photographs))
	for _, path := range photographs {
		frames, err := readFrame(path)
		require.NoError(t, err)
		require.NoError(t, serialize.SaveArray(path+".npy", frames))
		expected, err := exec.CommandContext(t.Context(), python, filepath.Join("testdata", "oracle.py"), s.model, path+".npy").Output()
		require.NoError(t, err)
		want := scanBoxes(t, string(expected), "%f %f %f %f %f %f")

		_, lines, _ := strings.Cut(printed.String(), path+":\n")
		lines, _, _ = strings.Cut(lines, photographs[1])
		got := scanBoxes(t, lines, "  class %f, score %f, from (%f, %f) to (%f, %f)")
		require.NotEmpty(t, want)
		require.Len(t, got, len(want))
		for i := range want {
			require.InDeltaSlice(t, want[i][:2], got[i][:2], 1e-3)
			require.InDeltaSlice(t, want[i][2:], got[i][2:], 0.1)
		}
	}
}
