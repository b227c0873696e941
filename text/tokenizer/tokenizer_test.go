package tokenizer_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/published"
	"github.com/trivet/trivet/text/tokenizer"
)

const (
	special = `"added_tokens": [{"content": "<s>", "special": true}]`
	// In each of these, the model can spell the special token too.
	unigram   = `{` + special + `, "model": {"unk_id": 0, "vocab": [["?", 0], ["<s>", 0], ["<", -1], ["s", -1.5], [">", -1], ["a", -2]]}}`
	bpe       = `{` + special + `, "model": {"vocab": {"a": 0, "<s>": 1, "<": 2, "s": 3, ">": 4, "<s": 5}, "merges": ["< s", "<s >"], "ignore_merges": true}}`
	wordPiece = `{` + special + `, "model": {"unk_token": "a", "max_input_chars_per_word": 9, "vocab": {"a": 0, "<s>": 1, "<": 2, "s": 3, ">": 4}}}`
	// Its tokens are the bytes of "€", and the last with the first.
	euros = `{"decoder": {"type": "ByteLevel"}, "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
		"model": {"vocab": {"â": 0, "Ĥ": 1, "¬": 2, "¬â": 3}, "merges": [["¬", "â"]]}}`
)

func load(t *testing.T, file string) *tokenizer.Tokenizer {
	tok, err := tokenizer.Load([]byte(file))
	require.NoError(t, err)
	return tok
}

func TestLiteralTextHasNoSpecialToken(t *testing.T) {
	for file, want := range map[string][]int{unigram: {2, 3, 4}, bpe: {5, 4}, wordPiece: {2, 3, 4}} {
		tok := load(t, file)
		ids, err := tok.Encode("<s>")
		require.NoError(t, err)
		assert.Equal(t, []int{1}, ids)
		assert.True(t, tok.IsSpecial(1))
		literal, err := tok.Tokenize("<s>", tokenizer.Options{Literal: true})
		require.NoError(t, err)
		assert.Equal(t, want, literal.IDs)
	}
}

func TestAStreamGivesEachCharacterOnceItIsWhole(t *testing.T) {
	tok := load(t, euros)
	ids, err := tok.Encode("€€")
	require.NoError(t, err)
	stream := tok.NewStream()
	for range 2 {
		var pieces []string
		for _, id := range append(ids, 0, 1) {
			piece, err := stream.Next(id)
			require.NoError(t, err)
			pieces = append(pieces, piece)
		}
		rest, err := stream.Flush()
		require.NoError(t, err)
		assert.Equal(t, []string{"", "", "€", "", "€", "", "", "\ufffd"}, append(pieces, rest))
	}
	_, err = stream.Next(4)
	assert.ErrorContains(t, err, "no token has the id 4")
}

func TestCutting(t *testing.T) {
	const first, second = "aaa<", "sss>"
	for truncation, want := range map[string][]int{
		`"max_length": 5`:                           {0, 0, 3, 3, 3},
		`"max_length": 5, "direction": "Left"`:      {0, 2, 3, 3, 4},
		`"max_length": 5, "strategy": "OnlyFirst"`:  {0, 3, 3, 3, 4},
		`"max_length": 5, "strategy": "OnlySecond"`: {0, 0, 0, 2, 3},
	} {
		tok := load(t, `{"truncation": {`+truncation+`}, `+bpe[1:])
		e, err := tok.TokenizePair(first, second, tokenizer.Options{})
		require.NoError(t, err)
		assert.Equal(t, want, e.IDs, truncation)
		assert.Equal(t, 3, e.Cut)
	}
	tok, err := tokenizer.Open("testdata/small.json")
	require.NoError(t, err)
	_, err = tok.Tokenize("red", tokenizer.Options{MaxTokens: 1})
	assert.ErrorContains(t, err, "cannot be cut to 1 tokens, of which 2 are special")
}

func with(section, component string) string {
	return fmt.Sprintf(`{%q: %s, %s`, section, component, bpe[1:])
}

func TestWhatIsNotUnderstoodIsNamed(t *testing.T) {
	nested := strings.Repeat(`{"type": "Sequence", "normalizers": [`, 20) + strings.Repeat(`]}`, 20)
	for file, want := range map[string]string{
		`[PAD]`:                            "not a tokenizer.json",
		`{"model_max_length": 512}`:        "not its config",
		`{"model": {"type": "WordLevel"}}`: `the model "WordLevel" is not supported: want one of BPE, Unigram, WordPiece`,
		`{"model": {"vocab": {"a": 99999999}, "merges": []}}`:                              "the limit of",
		`{"model": {"vocab": {"a": 0}, "merges": ["a b"]}}`:                                "names a token that is not in its vocab",
		`{"model": {"vocab": {}, "merges": [], "dropout": 0.1}}`:                           "set it to null",
		`{"model": {"vocab": {}, "merges": [], "greedy": true}}`:                           `unknown field "greedy"`,
		with("normalizer", `{"type": "Rot13"}`):                                            `the normalizer "Rot13" is not supported`,
		with("normalizer", `{"type": "NFC", "version": 17}`):                               `unknown field "version"`,
		with("normalizer", `{"type": "Precompiled"}`):                                      "missing or damaged",
		with("normalizer", nested):                                                         "nested past the limit",
		with("pre_tokenizer", `{"type": "UnicodeScripts"}`):                                `"UnicodeScripts" is not supported`,
		with("decoder", `{"type": "Replace", "pattern": {"Regex": "(a"}}`):                 "a pattern is not supported",
		with("decoder", `{"type": "Replace", "pattern": {"Regex": "[a]\\[[b[:digit:]]"}}`): "nested classes",
		with("post_processor", `{"type": "TemplateProcessing", "single": [{}]}`):           "piece 0 of a template",
		with("truncation", `{"strategy": "Middle"}`):                                       `"Middle" is not supported`,
	} {
		_, err := tokenizer.Load([]byte(file))
		assert.ErrorContains(t, err, want)
	}
	doubling := `{"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}`
	_, err := load(t, with("normalizer", `{"type": "Sequence", "normalizers": [`+strings.Repeat(doubling+",", 63)+doubling+`]}`)).Encode("a")
	assert.ErrorContains(t, err, "makes a text grow")
}

func TestAFileFromWindowsAndManyGoroutines(t *testing.T) {
	data, err := os.ReadFile("testdata/small.json")
	require.NoError(t, err)
	tok := load(t, "\ufeff"+strings.ReplaceAll(string(data), "\n", "\r\n"))
	var group sync.WaitGroup
	for count := range 50 {
		group.Go(func() {
			ids, err := tok.Encode(strings.Repeat("Re\xffds ", count))
			assert.NoError(t, err)
			assert.Equal(t, slices.Concat([]int{2}, slices.Repeat([]int{4, 7}, count), []int{3}), ids)
		})
	}
	group.Wait()
}

func FuzzLoad(f *testing.F) {
	small, err := os.ReadFile("testdata/small.json")
	require.NoError(f, err)
	for _, file := range []string{
		string(small), unigram, bpe, wordPiece, euros,
		with("normalizer", `{"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Strip", "strip_left": true},
			{"type": "Precompiled", "precompiled_charsmap": "DAAAAACAAQBhDQAAAAAAgGIA"}, {"type": "Replace", "pattern": {"Regex": "s*"}, "content": "a"}]}`),
		with("pre_tokenizer", `{"type": "Sequence", "pretokenizers": [{"type": "Metaspace", "replacement": "a"},
			{"type": "Split", "pattern": {"String": "<s"}, "behavior": "MergedWithNext", "invert": true}]}`),
		with("post_processor", `{"type": "RobertaProcessing", "cls": ["<s>", 1], "sep": ["<s>", 1]}`),
		with("decoder", `{"type": "Sequence", "decoders": [{"type": "BPEDecoder", "suffix": "a"}, {"type": "ByteFallback"},
			{"type": "Fuse"}, {"type": "Strip", "content": "a", "start": 1, "stop": 1}]}`),
	} {
		f.Add([]byte(file), "Reds <s> a€\xe2\x82 e\u0301")
	}
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		tok, err := tokenizer.Load(file)
		if err != nil {
			return
		}
		e, err := tok.TokenizePair(text, text, tokenizer.Options{Literal: len(text)%2 == 0})
		if err != nil {
			return
		}
		for _, span := range e.Offsets {
			require.True(t, 0 <= span.Start && span.Start <= span.End && span.End <= len(text), "%v", span)
		}
		if decoded, err := tok.Decode(e.IDs); err == nil {
			require.True(t, utf8.ValidString(decoded))
		}
	})
}

// The bytes for each second should not fall as a text with no space in it grows.
func BenchmarkOneLongWord(b *testing.B) {
	for _, repository := range []string{"google-bert/bert-base-uncased", "openai-community/gpt2", "FacebookAI/xlm-roberta-base"} {
		tok, err := tokenizer.Open(published.File(b, repository, "tokenizer.json"))
		require.NoError(b, err)
		for name, unit := range map[string]string{"letters": "thequickbrownfox", "marks": "\u0301\u0323", "stray": "\xff", "blank": "\n"} {
			for _, size := range []int{1 << 14, 1 << 20} {
				text := strings.Repeat(unit, size/len(unit))
				b.Run(fmt.Sprint(filepath.Base(repository), "/", name, "/", size), func(b *testing.B) {
					b.SetBytes(int64(len(text)))
					for b.Loop() {
						_, err := tok.Encode(text)
						require.NoError(b, err)
					}
				})
			}
		}
	}
}
