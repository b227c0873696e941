package tests

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/te"
)

// quantisedModels lists the cases of testdata/onnx/quantised. The first few hold every kind of code between them.
var quantisedModels = []string{
	"exact_integers", "fp8_qdq", "int4_blocked", "dynamic_conv",
	"nbits_symmetric", "nbits_zero_points", "qoperator_cnn", "qdq_cnn_u8", "qdq_cnn_s8", "dynamic_bert",
}

const essentialQuantisedModels = 4

func quantisedModel(t *testing.T, name string) subject { return fixture(t, "quantised/"+name) }

// fixture is model with the case's own tolerance, if it has one.
func fixture(t *testing.T, path string) subject {
	name, tolerance := filepath.Base(path), float64(testenv.Model)
	text, err := os.ReadFile(filepath.Join(testenv.Testdata(t, "onnx", path), "tolerance"))
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(t, err)
		tolerance, err = strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
		require.NoError(t, err)
	}
	s := model(t, path, testenv.Tolerance(tolerance))
	s.fn = te.NewFunc(name, s.fn.Inputs(), s.fn.Outputs()...)
	return s
}

// interpret makes a subject's calls in the interpreter.
func (s subject) interpret(t *testing.T) {
	for _, call := range s.calls {
		got, err := s.fn.Eval(t.Context(), call.Inputs)
		require.NoError(t, err)
		for name, want := range call.Want {
			require.NoError(t, testenv.CompareArrays(want, got[name], call.Tolerance), "output %s of %s", name, s.fn.Name())
		}
	}
}

func TestQuantisedModelsInTheInterpreter(t *testing.T) {
	t.Parallel()
	for _, name := range quantisedModels {
		t.Run(name, func(t *testing.T) { quantisedModel(t, name).interpret(t) })
	}
}

func TestQuantisedModels(t *testing.T) {
	forEachMultiplier(t, func(t *testing.T, b backend) {
		names := quantisedModels
		if testing.Short() {
			names = names[:essentialQuantisedModels]
		}
		var subjects []subject
		for _, name := range names {
			subjects = append(subjects, quantisedModel(t, name))
		}
		b.check(t, compiler.Options{}, subjects...)
	})
}
