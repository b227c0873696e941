package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/spf13/cobra"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/text/generate"
	"github.com/trivet/trivet/text/tokenizer"
)

type generateFlags struct {
	program   programFlags
	options   generate.Options
	tokens    []int
	tokenizer string
	asJSON    bool
}

func newGenerate() *cobra.Command {
	var f generateFlags
	cmd := &cobra.Command{
		Use:   "generate FILE [PROMPT]",
		Short: "Continue a prompt with a decoder, as a module or an ONNX model",
		Long: `Continue a prompt with a decoder that optimum or onnxruntime-genai exported, as a module or compiled through the cache.
A PROMPT is continued in text, and --tokens in numbers. The speed goes to standard error.`,
		Example: `  trivet generate smollm2/model.onnx "The capital of France is" --max-tokens 20
  trivet generate model.trivet "Once upon a time" --tokenizer tokenizer.json --temperature 0.8 --top-p 0.9
  trivet generate model.trivet --tokens 1,2,3 --max-tokens 128 --ignore-eos --json`,
		Args: func(cmd *cobra.Command, args []string) error { return files(min(max(len(args), 1), 2))(cmd, args) },
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0], args[1:]) },
	}
	flags, o := cmd.Flags(), &f.options
	f.program.addTo(cmd)
	flags.IntSliceVar(&f.tokens, "tokens", nil, "give the prompt as `IDS`, such as 1,2,3")
	flags.StringVar(&f.tokenizer, "tokenizer", "", "read the tokenizer from `FILE` (default: the tokenizer.json beside the model)")
	flags.IntVar(&o.MaxTokens, "max-tokens", 0, "stop after `N` new tokens (default: when the model ends the text)")
	flags.IntVar(&o.ContextLength, "context-length", 0, "keep at most `N` tokens in the cache (default: the model's limit)")
	flags.BoolVar(&o.IgnoreEnd, "ignore-eos", false, "go on past an end token")
	flags.Float64Var(&o.Temperature, "temperature", 0, "draw the tokens at temperature `T`, such as 0.8 (default: take the likeliest)")
	flags.IntVar(&o.TopK, "top-k", 0, "draw among the `K` likeliest tokens")
	flags.Float64Var(&o.TopP, "top-p", 0, "draw among the fewest tokens whose probabilities add up to `P`")
	flags.Uint64Var(&o.Seed, "seed", 0, "draw from the seed `N` (default: a fresh one)")
	flags.BoolVar(&f.asJSON, "json", false, "print the new tokens and the speed as JSON, at the end")
	return cmd
}

func (f *generateFlags) run(cmd *cobra.Command, path string, text []string) (err error) {
	if (len(text) > 0) == (len(f.tokens) > 0) {
		return errors.New("give either a prompt, in quotes, or its ids with --tokens")
	}
	if !cmd.Flags().Changed("seed") {
		f.options.Seed = rand.Uint64()
	}
	if f.options.Inputs, err = command.ReadArrays(f.program.inputs); err != nil {
		return err
	}
	writing := command.Writing{Prompt: f.tokens, Options: f.options, Stream: cmd.OutOrStdout()}
	if f.asJSON {
		writing.Stream = io.Discard
	}
	if len(text) > 0 {
		if writing.Tokenizer, err = tokenizer.Open(cmp.Or(f.tokenizer, decoder.Beside(path, "tokenizer.json"))); err != nil {
			return fmt.Errorf("a prompt in text needs the model's tokenizer.json, which --tokenizer can name: %w", err)
		}
		if writing.Prompt, err = writing.Tokenizer.Encode(text[0]); err != nil {
			return err
		}
	}
	model, err := f.open(cmd, path)
	if err != nil {
		return err
	}
	defer model.Close()
	written, err := writing.Run(cmd.Context(), model)
	switch {
	case err != nil:
		return err
	case f.asJSON:
		return printResult(cmd, written, true)
	}
	return written.Print(f.program.build.progress(cmd))
}

func (f *generateFlags) open(cmd *cobra.Command, path string) (*trivet.Model, error) {
	p := &f.program
	if err := setThreads(p.threads); err != nil {
		return nil, err
	}
	options := []trivet.Option{trivet.WithDevice(p.device), trivet.WithFunction(p.function)}
	switch kind, err := command.Identify(path); {
	case err != nil:
		return nil, err
	case kind == command.Module:
		if err := refuseSourceFlags(cmd, path, "shape"); err != nil {
			return nil, err
		}
		return trivet.Open(path, options...)
	case kind != command.Model:
		return nil, fmt.Errorf("cannot generate with the %s %s: want a .trivet module or an ONNX model", kind, path)
	}
	compiled, err := p.compile(cmd, path, &command.Inputs{})
	if err != nil {
		return nil, err
	}
	return trivet.FromModule(compiled.module, options...)
}
