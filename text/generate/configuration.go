package generate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/trivet/trivet/internal/decoder"
)

// configuration is what the files beside a model say of it.
type configuration struct {
	endTokens     []int
	contextLength int // zero if it is not known
}

// settings has the fields of all three files. genai_config.json keeps its own under "model".
type settings struct {
	EndTokens       tokenList `json:"eos_token_id"`
	ContextLength   int       `json:"context_length"`
	MaxPositions    int       `json:"max_position_embeddings"`
	Positions       int       `json:"n_positions"`
	TargetPositions int       `json:"max_target_positions"`
	Model           *settings `json:"model"`
}

// tokenList is one token, or several.
type tokenList []int

func (l *tokenList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && data[0] != 'n' {
		data = []byte("[" + string(data) + "]")
	}
	return json.Unmarshal(data, (*[]int)(l))
}

// readConfiguration takes each value from the first file that has it.
func readConfiguration(metadata map[string]string) (c configuration, err error) {
	for _, name := range []string{decoder.GenAIConfig, decoder.GenerationConfig, decoder.ModelConfig} {
		text, found := metadata[name]
		if !found {
			continue
		}
		s := new(settings)
		if err := json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), s); err != nil {
			return c, fmt.Errorf("the model was compiled with a damaged %s: mend or remove it, and compile again: %w", name, err)
		}
		s = cmp.Or(s.Model, s)
		if c.endTokens == nil {
			c.endTokens = s.EndTokens
		}
		c.contextLength = max(cmp.Or(c.contextLength, s.ContextLength, s.TargetPositions, s.MaxPositions, s.Positions), 0)
	}
	return c, nil
}
