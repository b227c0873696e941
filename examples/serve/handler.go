package main

import (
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

func newHandler(embed embedFunc) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("POST /embed", func(w http.ResponseWriter, r *http.Request) {
		var in request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in); err != nil {
			http.Error(w, fmt.Sprintf(`want {"texts": [...]} in at most %d bytes: %v`, maxBody, err), http.StatusBadRequest)
			return
		}
		if len(in.Texts) == 0 || len(in.Texts) > maxTexts {
			http.Error(w, fmt.Sprintf(`want from 1 to %d "texts", got %d`, maxTexts, len(in.Texts)), http.StatusBadRequest)
			return
		}
		var out response
		for texts := range slices.Chunk(in.Texts, maxBatch) {
			vectors, err := embed(r.Context(), texts)
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			out.Embeddings = append(out.Embeddings, vectors...)
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(out); err != nil {
			log.Printf("answer %s: %v", r.RemoteAddr, err)
		}
	})
	return mux
}
