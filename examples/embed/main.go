// Command embed ranks sentences by how close they are in meaning to the first. It compiles all-MiniLM-L6-v2, with
// its pooling written in Go, into one module that serves every batch size and length.
//
//	go run ./examples/embed "How do I bake bread?" "Knead the dough, then let it rise." "The train is late."
//	go run ./examples/embed -o minilm.trivet -targets cpu,cuda:sm_90
//
// The model comes from huggingface.co the first time, unless -model and -tokenizer name files.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gomlx/go-huggingface/hub"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/text/embed"
	"github.com/trivet/trivet/text/tokenizer"
)

const repository = "Xenova/all-MiniLM-L6-v2"

var samples = []string{
	"How do I bake bread at home?",
	"The train to Lyon leaves at noon.",
	"Knead the dough, let it rise and put it in a hot oven.",
	"Our compiler fuses operators into kernels.",
	"A good sandwich starts with a fresh loaf.",
}

type settings struct{ model, tokenizer, module, targets string }

func main() {
	log.SetFlags(0)
	var s settings
	flag.StringVar(&s.model, "model", "", "an ONNX `file` (default: that of "+repository+")")
	flag.StringVar(&s.tokenizer, "tokenizer", "", "its tokenizer.json `file` (default: likewise)")
	flag.StringVar(&s.module, "o", "", "keep the module in this `file`, such as minilm.trivet")
	flag.StringVar(&s.targets, "targets", "cpu", "what to compile for, separated by commas")
	flag.Parse()
	sentences := flag.Args()
	switch len(sentences) {
	case 0:
		sentences = samples
	case 1:
		log.Fatal("give a query, and the sentences to rank")
	}
	if err := run(context.Background(), os.Stdout, s, sentences); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, w io.Writer, s settings, sentences []string) (err error) {
	if s.model, err = orDownload(ctx, s.model, "onnx/model.onnx"); err != nil {
		return err
	}
	if s.tokenizer, err = orDownload(ctx, s.tokenizer, "tokenizer.json"); err != nil {
		return err
	}
	if s.module == "" {
		folder, err := os.MkdirTemp("", "embed")
		if err != nil {
			return err
		}
		defer os.RemoveAll(folder) //nolint:errcheck // the system clears what is left
		s.module = filepath.Join(folder, "embed.trivet")
	} else {
		log.Printf("writing %s, to be used with %s", s.module, s.tokenizer)
	}
	if err := compile(ctx, s); err != nil {
		return err
	}
	vectors, err := embedAll(ctx, s, sentences)
	if err == nil {
		printRanking(w, sentences, vectors)
	}
	return err
}

func embedAll(ctx context.Context, s settings, sentences []string) ([][]float32, error) {
	const maxTokens = 256 // as sentence-transformers has it for this model
	tok, err := tokenizer.Open(s.tokenizer)
	if err != nil {
		return nil, err
	}
	model, err := trivet.Open(s.module)
	if err != nil {
		return nil, err
	}
	defer model.Close()
	embedder, err := embed.New(ctx, model, tok, embed.Options{MaxTokens: maxTokens, Cut: true})
	if err != nil {
		return nil, err
	}
	return embedder.Embed(ctx, sentences)
}

func orDownload(ctx context.Context, path, name string) (string, error) {
	if path != "" {
		return path, nil
	}
	repo := hub.New(repository)
	repo.Verbosity = 0
	return repo.DownloadFileCtx(ctx, name)
}

func compile(ctx context.Context, s settings) error {
	model, err := onnx.ReadFile(s.model)
	if err != nil {
		return err
	}
	module, err := compiler.Build(ctx, compiler.Options{Targets: strings.Split(s.targets, ",")}, sentenceEncoder(model))
	if err != nil {
		return err
	}
	defer module.Close()
	return module.SaveToFile(s.module, "trivet")
}

// printRanking lists the other sentences by their cosine with the first, which for unit vectors is the dot product.
func printRanking(w io.Writer, sentences []string, vectors [][]float32) {
	vector := func(i int) blas32.Vector { return blas32.Vector{N: len(vectors[i]), Inc: 1, Data: vectors[i]} }
	similarity := func(i int) float32 { return blas32.Dot(vector(0), vector(i)) }
	var others []int
	for i := 1; i < len(sentences); i++ {
		others = append(others, i)
	}
	slices.SortStableFunc(others, func(a, b int) int { return cmp.Compare(similarity(b), similarity(a)) })
	fmt.Fprintln(w, sentences[0])
	for _, i := range others {
		fmt.Fprintf(w, "%7.3f  %s\n", similarity(i), sentences[i])
	}
}
