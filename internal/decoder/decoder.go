// Package decoder has the names by which the importer, the compiler and package generate know a model that writes token
// by token. They are those of optimum's and onnxruntime-genai's exports.
package decoder

import (
	"os"
	"path/filepath"
	"strings"
)

// The inputs and outputs.
const (
	IDs            = "input_ids"        // [batch, tokens]
	Mask           = "attention_mask"   // [batch, past + tokens]
	Positions      = "position_ids"     // [batch, tokens]
	CachePositions = "cache_position"   // [tokens]
	UsesCache      = "use_cache_branch" // [1]
	Logits         = "logits"           // [batch, tokens, vocabulary]

	pastPrefix, presentPrefix = "past_key_values.", "present."
)

// The forms that the compiler adds to a decoder. They are for one sequence, and give only its last row of logits. Their
// caches have a capacity, and are updated in place.
const (
	PromptForm = "prompt" // any number of tokens
	StepForm   = "step"   // one token

	// PastRoom is an input of some forms, bool [n, 0], whose shape says how many tokens the caches hold. With the input
	// PastLength, int64 [1], it only bounds that number. A form that has neither counts the ones in Mask.
	// Where the length is data, Mask has room for more tokens, and zeros for them.
	PastRoom   = "past_room"
	PastLength = "past_length"

	// Likeliest is an output of the forms, int64 [1]: the first token with the highest logit. It is negative unless that
	// logit is finite and none is NaN. Their logits are float32.
	Likeliest = "likeliest_token"
)

// The files beside a model that the importer keeps in its metadata, under these names.
const (
	GenAIConfig      = "genai_config.json"
	GenerationConfig = "generation_config.json"
	ModelConfig      = "config.json"
)

// PresentOf returns the name of the output that continues an input, if that is a cache.
func PresentOf(input string) (output string, isCache bool) {
	rest, isCache := strings.CutPrefix(input, pastPrefix)
	return presentPrefix + rest, isCache
}

// Beside returns the path of a file that comes with a model. Hugging Face's repositories keep their models in a folder "onnx",
// and such files outside it.
func Beside(model, name string) string {
	folder, _ := filepath.Abs(filepath.Dir(model)) // if that fails, so does reading
	if _, err := os.Stat(filepath.Join(folder, name)); err != nil && filepath.Base(folder) == "onnx" {
		folder = filepath.Dir(folder)
	}
	return filepath.Join(folder, name)
}
