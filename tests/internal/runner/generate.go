package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/text/generate"
)

// continuePrompt reads tokens as JSON, and writes so many more.
func continuePrompt(path string, count int) error {
	var prompt, tokens []int
	if err := json.NewDecoder(os.Stdin).Decode(&prompt); err != nil {
		return err
	}
	model, err := trivet.Open(path)
	if err != nil {
		return err
	}
	defer model.Close()
	generator, err := generate.New(model)
	if err != nil {
		return err
	}
	for token, err := range generator.Tokens(context.Background(), prompt, generate.Options{MaxTokens: count}) {
		if err != nil {
			return err
		}
		tokens = append(tokens, token)
	}
	return json.NewEncoder(os.Stdout).Encode(tokens)
}
