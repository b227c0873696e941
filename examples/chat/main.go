// Command chat answers a question with SmolLM2-135M-Instruct, and needs no Python. It describes the network in te over the
// published safetensors, quantises and compiles it, and prints the answer as it comes.
//
//	go run ./examples/chat "What is the capital of France?"
//
// The first run downloads the model from huggingface.co, unless -model names a folder. The module is kept in the user's cache.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/gomlx/go-huggingface/hub"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/serialize"
	"github.com/trivet/trivet/text/chat"
	"github.com/trivet/trivet/text/generate"
	"github.com/trivet/trivet/text/tokenizer"
)

const repository = "HuggingFaceTB/SmolLM2-135M-Instruct"

type settings struct {
	folder, target, quantize string
	maxTokens                int
}

func main() {
	log.SetFlags(0)
	var s settings
	flag.StringVar(&s.folder, "model", "", "a `folder` with a Llama's files (default: those of "+repository+")")
	flag.StringVar(&s.target, "target", "cpu:native", "what to compile for")
	flag.StringVar(&s.quantize, "quantize", "int8", "the weights' type: int8, int4, or empty for the published ones")
	flag.IntVar(&s.maxTokens, "max-tokens", 512, "the longest answer")
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal(`ask a question, as in: chat "What is the capital of France?"`)
	}
	if err := run(context.Background(), os.Stdout, s, strings.Join(flag.Args(), " ")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, w io.Writer, s settings, question string) (err error) {
	if s.folder == "" {
		if s.folder, err = download(ctx); err != nil {
			return err
		}
	}
	tok, err := tokenizer.Open(filepath.Join(s.folder, "tokenizer.json"))
	if err != nil {
		return err
	}
	prompt, err := promptFor(question, s.folder, tok)
	if err != nil {
		return err
	}
	model, err := open(ctx, s)
	if err != nil {
		return err
	}
	defer model.Close()
	generator, err := generate.New(model)
	if err != nil {
		return err
	}
	stream := tok.NewStream()
	for token, err := range generator.Tokens(ctx, prompt, generate.Options{MaxTokens: s.maxTokens}) {
		if err != nil {
			return err
		}
		piece, err := stream.Next(token)
		if err != nil {
			return err
		}
		fmt.Fprint(w, piece)
	}
	rest, err := stream.Flush()
	fmt.Fprintln(w, rest)
	return err
}

func download(ctx context.Context) (folder string, err error) {
	repo := hub.New(repository)
	repo.Verbosity = 0
	paths, err := repo.DownloadFilesCtx(ctx, "config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
	if err != nil {
		return "", err
	}
	return filepath.Dir(paths[0]), nil
}

func promptFor(question, folder string, tok *tokenizer.Tokenizer) ([]int, error) {
	template, err := chat.Open(folder)
	if err != nil {
		return nil, err
	}
	text, err := template.Prompt([]chat.Message{{Role: "user", Content: question}})
	if err != nil {
		return nil, err
	}
	encoding, err := tok.Tokenize(text, tokenizer.Options{Bare: true, MaxTokens: tokenizer.Unlimited})
	return encoding.IDs, err
}

// open compiles the model, unless this program has done so before with the same files and settings.
func open(ctx context.Context, s settings) (*trivet.Model, error) {
	path, err := modulePath(s)
	if err != nil {
		return nil, err
	}
	if model, err := trivet.Open(path); err == nil {
		return model, nil
	}
	log.Printf("compiling %s", path)
	if err := compile(ctx, s, path); err != nil {
		return nil, err
	}
	return trivet.Open(path)
}

func modulePath(s settings) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	fmt.Fprintln(hash, s.target, s.quantize)
	for _, path := range []string{program, filepath.Join(s.folder, "config.json"), filepath.Join(s.folder, "model.safetensors")} {
		data, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		hash.Write(data)
	}
	folder := filepath.Join(cache, "trivet-chat")
	return filepath.Join(folder, fmt.Sprintf("%.8x.trivet", hash.Sum(nil))), os.MkdirAll(folder, 0o750)
}

func compile(ctx context.Context, s settings, path string) error {
	config, err := os.ReadFile(filepath.Join(s.folder, "config.json"))
	if err != nil {
		return err
	}
	var a architecture
	if err := json.Unmarshal(config, &a); err != nil {
		return fmt.Errorf("config.json: %w", err)
	}
	weights, err := serialize.LoadArrays(filepath.Join(s.folder, "model.safetensors"))
	if err != nil {
		return err
	}
	network, err := describe(a, weights)
	if err != nil {
		return err
	}
	network = network.WithMetadata(map[string]string{"config.json": string(config)}) // for its end token and its context's length
	module, err := compiler.Build(ctx, compiler.Options{Targets: []string{s.target}, Quantize: s.quantize}, network)
	if err != nil {
		return err
	}
	defer module.Close()
	return module.SaveToFile(path, "trivet")
}
