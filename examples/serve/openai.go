package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// The messages of OpenAI's embeddings API. Whatever model a request names, it gets this one.

type openAIRequest struct {
	Input          inputTexts `json:"input"`
	Model          string     `json:"model"`
	EncodingFormat string     `json:"encoding_format"`
	Dimensions     int        `json:"dimensions"`
}

// inputTexts is a string, or a list of them.
type inputTexts []string

func (t *inputTexts) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	if json.Unmarshal(data, (*[]string)(t)) != nil {
		return errors.New(`"input" must be a string or a list of them: tokens are another model's, so send the text`)
	}
	return nil
}

type openAIResponse[Vector []float32 | []byte] struct {
	Object string                    `json:"object"`
	Data   []openAIEmbedding[Vector] `json:"data"`
	Model  string                    `json:"model"`
	Usage  openAIUsage               `json:"usage"`
}

type openAIEmbedding[Vector []float32 | []byte] struct {
	Object    string `json:"object"`
	Index     int    `json:"index"`
	Embedding Vector `json:"embedding"` // JSON has bytes in base64
}

type openAIUsage struct {
	PromptTokens int `json:"prompt_tokens"`
	TotalTokens  int `json:"total_tokens"`
}

func refuse(w http.ResponseWriter, status int, err error) {
	kind := map[int]string{http.StatusBadRequest: "invalid_request_error", http.StatusInternalServerError: "server_error"}[status]
	reply(w, status, map[string]map[string]string{"error": {"message": err.Error(), "type": kind}})
}

func readOpenAI(w http.ResponseWriter, r *http.Request) (in openAIRequest, err error) {
	switch err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in); {
	case err != nil:
		return in, fmt.Errorf(`want {"input": ...} in at most %d bytes: %w`, maxBody, err)
	case len(in.Input) == 0 || len(in.Input) > maxTexts:
		return in, fmt.Errorf(`want from 1 to %d texts in "input", got %d`, maxTexts, len(in.Input))
	case in.EncodingFormat != "" && in.EncodingFormat != "float" && in.EncodingFormat != "base64":
		return in, fmt.Errorf(`want an "encoding_format" of float or base64, got %q`, in.EncodingFormat)
	}
	return in, nil
}

func (s service) answerOpenAI(w http.ResponseWriter, r *http.Request) {
	in, err := readOpenAI(w, r)
	if err != nil {
		refuse(w, http.StatusBadRequest, err)
		return
	}
	var tokens int
	vectors, err := s.embedAll(r.Context(), in.Input)
	if err == nil {
		tokens, err = s.countAll(in.Input)
	}
	switch {
	case err != nil:
		refuse(w, http.StatusInternalServerError, err)
	case in.Dimensions != 0 && in.Dimensions != len(vectors[0]):
		refuse(w, http.StatusBadRequest, fmt.Errorf(`this model has %d "dimensions", and no other number`, len(vectors[0])))
	case in.EncodingFormat == "base64":
		reply(w, http.StatusOK, listOf(in.Model, tokens, vectors, asBytes))
	default:
		reply(w, http.StatusOK, listOf(in.Model, tokens, vectors, func(vector []float32) []float32 { return vector }))
	}
}

// countAll tokenizes the texts a second time, since an embedder gives only vectors. Only this API reports its usage.
func (s service) countAll(texts []string) (total int, err error) {
	for _, text := range texts {
		tokens, err := s.count(text)
		if err != nil {
			return 0, err
		}
		total += tokens
	}
	return total, nil
}

func asBytes(vector []float32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, vector) // which fails only for other types
	return data
}

func listOf[Vector []float32 | []byte](model string, tokens int, vectors [][]float32, encode func([]float32) Vector) openAIResponse[Vector] {
	list := openAIResponse[Vector]{Object: "list", Model: model, Usage: openAIUsage{tokens, tokens}}
	for i, vector := range vectors {
		list.Data = append(list.Data, openAIEmbedding[Vector]{"embedding", i, encode(vector)})
	}
	return list
}
