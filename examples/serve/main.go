// Command serve is an HTTP service that turns sentences into vectors. It needs neither a compiler nor cgo.
//
//	go run ./examples/embed -o minilm.trivet
//	go run ./examples/serve -module minilm.trivet -tokenizer tokenizer.json
//	curl localhost:8080/embed -d '{"texts": ["A trivet holds a hot pot."]}'
//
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
	"github.com/trivet/trivet/examples/internal/embedding"
)

func main() {
	module := flag.String("module", "minilm.trivet", "the module that examples/embed wrote")
	tokenizer := flag.String("tokenizer", "tokenizer.json", "the model's tokenizer")
	device := flag.String("device", "", "cpu, rocm:0, cuda:0 and so on (default: the best one)")
	address := flag.String("listen", "localhost:8080", "the address to serve")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	encoder, err := embedding.Open(*module, *tokenizer, trivet.WithDevice(*device))
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("serving http://%s/embed", listener.Addr())
	if err := errors.Join(serve(ctx, listener, encoder.Embed), encoder.Close()); err != nil {
		log.Fatal(err)
	}
}

// serve answers requests until ctx ends, and then gives those under way some time to finish.
func serve(ctx context.Context, listener net.Listener, embed embedFunc) error {
	const grace = 20 * time.Second
	batches := newBatcher(embed)
	defer batches.stop()
	server := &http.Server{Handler: newHandler(batches.embed), ReadTimeout: 10 * time.Second}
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
