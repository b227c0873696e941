package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"slices"
)

const (
	maxBody  = 1 << 20
	maxTexts = 1024
)

type request struct {
	Texts []string `json:"texts"`
}

type response struct {
	Embeddings [][]float32 `json:"embeddings"`
}

func newHandler(s service) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("POST /embed", s.answer)
	mux.HandleFunc("POST /v1/embeddings", s.answerOpenAI)
	return mux
}

func (s service) answer(w http.ResponseWriter, r *http.Request) {
	var in request
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in); err != nil {
		http.Error(w, fmt.Sprintf(`want {"texts": [...]} in at most %d bytes: %v`, maxBody, err), http.StatusBadRequest)
		return
	}
	if len(in.Texts) == 0 || len(in.Texts) > maxTexts {
		http.Error(w, fmt.Sprintf(`want from 1 to %d "texts", got %d`, maxTexts, len(in.Texts)), http.StatusBadRequest)
		return
	}
	vectors, err := s.embedAll(r.Context(), in.Texts)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	reply(w, http.StatusOK, response{vectors})
}

// embedAll lets other requests have their turns between the parts of a large one.
func (s service) embedAll(ctx context.Context, texts []string) (all [][]float32, err error) {
	for part := range slices.Chunk(texts, maxBatch) {
		vectors, err := s.embed(ctx, part)
		if err != nil {
			return nil, err
		}
		all = append(all, vectors...)
	}
	return all, nil
}

func reply[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if err := json.NewEncoder(w).Encode(body); err != nil {
		log.Printf("answer: %v", err)
	}
}
