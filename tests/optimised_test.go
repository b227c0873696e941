package tests

import (
	"testing"

	"github.com/trivet/trivet/compiler"
)

// optimisedModels hold ONNX Runtime's fused operators, or are steps of decoders. The first few hold most kinds.
var optimisedModels = []string{
	"control/bert_fused", "decoders/llama_genai_fp32",
	"control/bert_fused_fastgelu", "decoders/llama_genai_int4", "decoders/llama_genai_rotary", "decoders/llama_optimum", "decoders/gpt2_optimum",
	"decoders/seq2seq_merged",
}

const essentialOptimisedModels = 2

func TestOptimisedModelsInTheInterpreter(t *testing.T) {
	t.Parallel()
	for _, path := range optimisedModels {
		t.Run(path, func(t *testing.T) { fixture(t, path).interpret(t) })
	}
}

// checkFixtures tries every model on a real GPU and on one CPU variant and emulator, and the essential ones elsewhere.
func (b backend) checkFixtures(t *testing.T, paths []string, essential int) {
	if every := b.isRealGPU() || b.name == "avx2" || b.name == "gfx942"; !every || testing.Short() {
		paths = paths[:essential]
	}
	var subjects []subject
	for _, path := range shareOf(b, paths) {
		subjects = append(subjects, fixture(t, path))
	}
	b.checkAll(t, compiler.Options{}, subjects...)
}

func TestOptimisedModels(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b backend) { b.checkFixtures(t, optimisedModels, essentialOptimisedModels) })
}

// measuredModels have results whose sizes come from data, and may be 0.
var measuredModels = []string{"control/detector_nms", "control/duration_expand"}

func TestModelsWithSizesFromData(t *testing.T) {
	for _, path := range measuredModels {
		fixture(t, path).interpret(t)
	}
	forEachBackend(t, func(t *testing.T, b backend) { b.checkFixtures(t, measuredModels, 1) })
}
