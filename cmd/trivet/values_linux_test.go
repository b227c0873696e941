package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/trivet/trivet/internal/testing/testenv"
)

// oneNodeModel returns an ONNX file that computes y from the int64 input n, which has the given axes and is
// each of the operands.
func oneNodeModel(t *testing.T, operator string, operands int, dims ...uint64) string {
	number := func(field protowire.Number, value uint64) []byte {
		return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), value)
	}
	nested := func(field protowire.Number, parts ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), slices.Concat(parts...))
	}
	var shape []byte
	for _, dim := range dims {
		shape = append(shape, nested(1, number(1, dim))...)
	}
	const int64Type, irVersion, opset = 7, 8, 17
	node := nested(1, slices.Repeat(nested(1, []byte("n")), operands), nested(2, []byte("y")), nested(4, []byte(operator)))
	input := nested(11, nested(1, []byte("n")), nested(2, nested(1, number(1, int64Type), nested(2, shape))))
	output := nested(12, nested(1, []byte("y")))
	return fileWith(t, "model.onnx", slices.Concat(number(1, irVersion), nested(7, node, input, output), nested(8, number(2, opset))))
}

func TestOneValueStandsForAnInput(t *testing.T) {
	refusal := refuse(t, "inspect", oneNodeModel(t, "Unsqueeze", 2, 1))
	assert.Contains(t, refusal, "--constant")
	assert.NotRegexp(t, goOption, refusal)
	filled := oneNodeModel(t, "ConstantOfShape", 1, 1)
	assert.Contains(t, succeed(t, "inspect", filled, "--constant", "n=16000"), "float32[16000]")
	assert.Contains(t, refuse(t, "inspect", filled, "--constant", "n=1.5"), `input "n": int64 cannot hold the value 1.5`)
	assert.Contains(t, refuse(t, "inspect", filled, "--constant", "n=16k"), "as in NAME=16000")

	testenv.Program(t, "cc")
	negated := oneNodeModel(t, "Neg", 1)
	for _, flag := range []string{"--constant", "--input"} {
		assert.Contains(t, succeed(t, "run", negated, flag, "n=9007199254740993"), "-9007199254740993", flag)
	}
}

func TestAnIgnoredTuningRecordIsAWarning(t *testing.T) {
	testenv.Slow(t)
	testenv.Program(t, "cc")
	dot := func(rows int) string {
		return fileWith(t, "dot.json", fmt.Sprintf(`{run_op: {name: dot, inputs: [{lens: [%d, 8]}, {lens: [8, 8]}, {lens: [%[1]d, 8]}]}}`, rows))
	}
	warnings := func(spec, records string, flags ...string) string {
		var stdout, stderr strings.Builder
		args := []string{"compile", spec, "-q", "-t", "cpu:portable", "-o", filepath.Join(t.TempDir(), "m.trivet"), "--tune-records", records}
		require.Zero(t, execute(t.Context(), append(args, flags...), &stdout, &stderr), "%s", &stderr)
		return stderr.String()
	}
	spec, records := dot(8), filepath.Join(t.TempDir(), "records.json")
	assert.Empty(t, warnings(spec, records, "--tune"))
	assert.Empty(t, warnings(spec, records))
	assert.Regexp(t, "^warning: .*records.json: ignored every tuning record.*\n$", warnings(dot(9), records))

	text := string(contentsOf(t, records))
	stale := regexp.MustCompile(`"schedule":\{.*?\}`).ReplaceAllString(text, `"schedule":{"tile_m":999}`)
	assert.Regexp(t, "^warning: .*ignored the tuning record of .* for cpu:portable.*999.*\n$", warnings(spec, fileWith(t, "stale.json", stale)))
	padded := strings.Replace(text, "[", "[{},", 1)
	assert.Regexp(t, "^warning: .*ignored 1 of 2 tuning records.*\n$", warnings(spec, fileWith(t, "padded.json", padded)))
}
