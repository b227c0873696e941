package generate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachValueComesFromTheFirstFileThatHasIt(t *testing.T) {
	for _, c := range []struct {
		files map[string]string
		want  configuration
	}{
		{nil, configuration{}},
		{map[string]string{"config.json": "\ufeff{\"eos_token_id\": 0,\r\n\"n_positions\": 8}"}, configuration{[]int{0}, 8}},
		{map[string]string{"config.json": `{"eos_token_id": 1, "max_target_positions": 4}`, "generation_config.json": `{"eos_token_id": [2, 3]}`}, configuration{[]int{2, 3}, 4}},
		{map[string]string{"config.json": `{"eos_token_id": 1}`, "generation_config.json": `{"eos_token_id": null}`}, configuration{[]int{1}, 0}},
		{map[string]string{"config.json": `{"max_position_embeddings": 9}`, "genai_config.json": `{"model": {"context_length": 5}}`}, configuration{nil, 5}},
	} {
		got, err := readConfiguration(c.files)
		require.NoError(t, err)
		assert.Equal(t, c.want, got, c.files)
	}
	_, err := readConfiguration(map[string]string{"config.json": `{"eos_token_id": "two"}`})
	assert.ErrorContains(t, err, "a damaged config.json")
}
