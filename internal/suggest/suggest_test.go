package suggest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/internal/suggest"
)

func TestHint(t *testing.T) {
	names := []string{"input_ids", "attention_mask", "cuda", "module.loadfile_hsaco"}
	for typed, meant := range map[string]string{
		"input_id": "input_ids", "Input_IDs": "input_ids", "cuad": "cuda", "mask": "attention_mask", "loadfile_hsaco": "module.loadfile_hsaco",
	} {
		assert.Equal(t, ` (did you mean "`+meant+`"?)`, suggest.Hint(typed, names))
	}
	for _, typed := range []string{"", "pixels", strings.Repeat("x", 1<<20)} {
		assert.Empty(t, suggest.Hint(typed, names))
	}
}
