package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/testing/embedtest"
	"github.com/trivet/trivet/internal/testing/testenv"
)

// numbers embeds each text as the number that it spells.
func numbers(_ context.Context, texts []string) (vectors [][]float32, err error) {
	for _, text := range texts {
		n, err := strconv.Atoi(text)
		if err != nil {
			return nil, err
		}
		vectors = append(vectors, []float32{float32(n)})
	}
	return vectors, nil
}

// start serves on a port of its own. Stop returns what serve does.
func start(t *testing.T, s service) (address string, stop func() error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- serve(ctx, listener, s) }()
	return listener.Addr().String(), func() error { cancel(); return <-result }
}

func post(address string, texts ...string) ([][]float32, error) {
	body, err := json.Marshal(request{texts})
	if err != nil {
		return nil, err
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	answer, err := client.Post("http://"+address+"/embed", "application/json", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	var out response
	err = json.NewDecoder(answer.Body).Decode(&out)
	return out.Embeddings, err
}

func counting(t *testing.T) service {
	model, err := trivet.Open(embedtest.Counter(t))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	s, err := newService(t.Context(), model, embedtest.Tokenizer(t), 6)
	require.NoError(t, err)
	return s
}

const openAIClient = `import sys, openai
client = openai.OpenAI(base_url=f"http://{sys.argv[1]}/v1", api_key="none", max_retries=0, http_client=openai.DefaultHttpxClient(trust_env=False))
for request in [{"input": "Reds"}, {"input": ["", "blue " * 9], "encoding_format": "float"}, {"input": [[4, 5]]}, {"input": "a", "dimensions": 2}]:
    try:
        reply = client.embeddings.create(model="m", **request)
        print(reply.model, reply.usage.total_tokens, [(item.index, [int(x) for x in item.embedding]) for item in reply.data])
    except openai.BadRequestError as error:
        print(error.type, error.body["message"][-16:].strip())`

func TestOpenAIsClient(t *testing.T) {
	testenv.Slow(t)
	python := testenv.Python(t, "openai")
	address, stop := start(t, counting(t))
	printed, err := exec.CommandContext(t.Context(), python, "-c", openAIClient, address).CombinedOutput()
	require.NoError(t, err, "%s", printed)
	assert.Equal(t, `m 4 [(0, [0, 0, 1, 1, 1, 0, 0, 1])]
m 8 [(0, [0, 0, 1, 1, 0, 0, 0, 0]), (1, [0, 0, 1, 1, 0, 0, 4, 0])]
invalid_request_error so send the text
invalid_request_error no other number
`, string(printed))
	assert.NoError(t, stop())
}

func TestBatchingDoesNotChangeAnAnswer(t *testing.T) {
	s := counting(t)
	address, stop := start(t, s)
	var clients sync.WaitGroup
	for client := range 40 {
		clients.Go(func() {
			text := strings.Repeat("a cat ", client%9+1)
			alone, err := s.embed(t.Context(), []string{text})
			got, postErr := post(address, "the", text)
			if assert.NoError(t, errors.Join(err, postErr)) {
				assert.InDeltaSlice(t, alone[0], got[1], 1e-5)
			}
		})
	}
	clients.Wait()
	assert.NoError(t, stop())
}

func TestWaitingRequestsShareARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clientCount, runTime = 100, time.Second
		b := newBatcher(func(ctx context.Context, texts []string) ([][]float32, error) {
			assert.LessOrEqual(t, len(texts), maxBatch)
			time.Sleep(runTime)
			return numbers(ctx, texts)
		})
		defer b.stop()
		var clients sync.WaitGroup
		begin := time.Now()
		for client := range clientCount {
			clients.Go(func() {
				got, err := b.embed(t.Context(), []string{fmt.Sprint(client), "1", fmt.Sprint(-client)})
				assert.NoError(t, err)
				assert.Equal(t, [][]float32{{float32(client)}, {1}, {float32(-client)}}, got)
			})
		}
		clients.Wait()
		assert.LessOrEqual(t, time.Since(begin), 8*runTime, "one by one, they would take 50")
	})
}

func TestShutdownFinishesWhatIsUnderWay(t *testing.T) {
	running, finish := make(chan struct{}), make(chan struct{})
	address, stop := start(t, service{embed: func(ctx context.Context, texts []string) ([][]float32, error) {
		close(running)
		<-finish
		assert.NoError(t, ctx.Err())
		return numbers(ctx, texts)
	}})
	var group sync.WaitGroup
	defer group.Wait()
	defer close(finish)
	group.Go(func() {
		got, err := post(address, "7")
		assert.NoError(t, err)
		assert.Equal(t, [][]float32{{7}}, got)
	})
	<-running
	group.Go(func() { assert.NoError(t, stop()) })
	assert.Eventually(t, func() bool {
		connection, err := net.Dial("tcp", address)
		return err != nil || connection.Close() != nil
	}, time.Minute, time.Millisecond, "it should stop listening")
}

func TestBadRequestsAreToldWhy(t *testing.T) {
	for body, want := range map[string]string{
		`texts=hello`:      `400 want {"texts"`,
		`{"text": "1"}`:    "400 want from 1 to 1024",
		`{"texts": ["x"]}`: "500 strconv",
		`{"texts": ["` + strings.Repeat("1", maxBody) + `"]}`:       "too large",
		`{"texts": [` + strings.Repeat(`"1", `, maxBatch) + `"2"]}`: "[1],[2]]}",
	} {
		answer := httptest.NewRecorder()
		newHandler(service{embed: numbers}).ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/embed", strings.NewReader(body)))
		assert.Contains(t, fmt.Sprint(answer.Code, " ", answer.Body), want)
	}
}
