// Command serve is an HTTP service that turns sentences into vectors. It needs neither a compiler nor cgo.
//
//	go run ./examples/embed -o minilm.trivet
//	go run ./examples/serve -module minilm.trivet -tokenizer tokenizer.json
//	curl localhost:8080/embed -d '{"texts": ["A trivet holds a hot pot."]}'
//
// It answers OpenAI's clients too, whose base URL is then http://localhost:8080/v1.
// Requests that arrive together share a run of the model. On SIGINT or SIGTERM it finishes those under way.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/text/embed"
	"github.com/trivet/trivet/text/tokenizer"
)

func main() {
	module := flag.String("module", "minilm.trivet", "the module that examples/embed wrote")
	tokenizerPath := flag.String("tokenizer", "tokenizer.json", "the model's tokenizer")
	device := flag.String("device", "", "cpu, rocm:0, cuda:0 and so on (default: the best one)")
	address := flag.String("listen", "localhost:8080", "the address to serve")
	maxTokens := flag.Int("max-tokens", 256, "where a longer text is cut")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	model, err := trivet.Open(*module, trivet.WithDevice(*device))
	if err != nil {
		log.Fatal(err)
	}
	s, err := newService(ctx, model, *tokenizerPath, *maxTokens)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("serving http://%s/embed", listener.Addr())
	if err := errors.Join(serve(ctx, listener, s), model.Close()); err != nil {
		log.Fatal(err)
	}
}

// service is what the handlers need of a model.
type service struct {
	embed embedFunc
	count func(text string) (tokens int, err error)
}

func newService(ctx context.Context, model *trivet.Model, tokenizerPath string, maxTokens int) (service, error) {
	tok, err := tokenizer.Open(tokenizerPath)
	if err != nil {
		return service{}, err
	}
	embedder, err := embed.New(ctx, model, tok, embed.Options{MaxTokens: maxTokens, Cut: true})
	return service{embed: embedder.Embed, count: func(text string) (int, error) {
		encoding, err := tok.Tokenize(text, tokenizer.Options{MaxTokens: maxTokens})
		return len(encoding.IDs), err
	}}, err
}

// serve answers requests until ctx ends, and then gives those under way some time to finish.
func serve(ctx context.Context, listener net.Listener, s service) error {
	const grace = 20 * time.Second
	batches := newBatcher(s.embed)
	defer batches.stop()
	s.embed = batches.embed
	server := &http.Server{Handler: newHandler(s), ReadTimeout: 10 * time.Second}
	defer server.Close()

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	return server.Shutdown(draining)
}
