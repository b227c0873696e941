package tokenizer_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/published"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/text/tokenizer"
)

var everyCharacter = flag.Bool("every-character", false, "try the published tokenizers on each character that Go's Unicode has")

func ask[Request, Answer any](t *testing.T, request Request, answer *Answer, args ...string) {
	t.Helper()
	input, err := json.Marshal(request)
	require.NoError(t, err)
	var problems bytes.Buffer
	command := exec.CommandContext(t.Context(), testenv.Python(t, "tokenizers"), append([]string{"testdata/oracle.py"}, args...)...)
	command.Stdin, command.Stderr = bytes.NewReader(input), &problems
	output, err := command.Output()
	require.NoError(t, err, "%s", &problems)
	if answer != nil {
		require.NoError(t, json.Unmarshal(output, answer))
	}
}

func fixtureTexts(t testing.TB) (texts []string) {
	data, err := os.ReadFile("testdata/texts.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &texts))
	return texts
}

var (
	scripts = []*unicode.RangeTable{
		unicode.Latin, unicode.Greek, unicode.Cyrillic, unicode.Arabic, unicode.Hebrew, unicode.Devanagari, unicode.Tamil, unicode.Thai,
		unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Ethiopic, unicode.Georgian,
		unicode.M, unicode.P, unicode.N, unicode.So, unicode.Sm, unicode.Z, unicode.Cc, unicode.Cf, unicode.L,
	}
	fragments = []string{
		" ", " ", " ", "  ", "\n", "\r\n", "\t", "\u00a0", "\u200d", "\ufeff", "\ufffd", "▁", "Ġ", "##", "``", "e\u0301", "a\u0307\u0323", "İ", "ﬁ", "ǅ", "Σ",
		"'s", "'LL", "n't", " do not ", "1234567", "...", "-----", "aaaaaaa", "👨‍👩‍👧", "🇫🇷", "ｶﾞ", "각", "Bread", "bread", "é à",
		"<s>", "</s>", "<unk>", "<mask>", " <mask>x", "[SEP]", "[MASK] ", "<|endoftext|>", "<|im_start|>", "<|0.00|>", "<extra_id_1>", "<0x41>",
	}
)

func drawRune(random *rand.Rand, table *unicode.RangeTable) rune {
	if len(table.R32) > 0 && random.IntN(5) == 0 {
		r := table.R32[random.IntN(len(table.R32))]
		return rune(r.Lo + r.Stride*random.Uint32N((r.Hi-r.Lo)/r.Stride+1))
	}
	r := table.R16[random.IntN(1+random.IntN(len(table.R16)))] // the first ranges are the commonest
	return rune(int(r.Lo) + int(r.Stride)*random.IntN(int((r.Hi-r.Lo)/r.Stride)+1))
}

// drawText mixes words of the fixtures, runs of many scripts, and what tokenizers treat specially.
func drawText(random *rand.Rand, words []string) string {
	var text strings.Builder
	for range random.IntN(14) {
		switch random.IntN(4) {
		case 0:
			text.WriteString(fragments[random.IntN(len(fragments))])
		case 1:
			script := scripts[random.IntN(len(scripts))]
			for range 1 + random.IntN(6) {
				text.WriteRune(drawRune(random, script))
			}
		default:
			text.WriteString(words[random.IntN(len(words))])
		}
		text.WriteString([]string{"", " "}[random.IntN(2)])
	}
	return text.String()
}

type request struct {
	Texts   []string
	Options tokenizer.Options
}

func drawRequests(t *testing.T, count int) (requests []request) {
	texts, random := fixtureTexts(t), testenv.Random(t, 20, 0)
	words := strings.Fields(strings.Join(texts, " "))
	for _, text := range texts {
		requests = append(requests, request{Texts: []string{text}})
	}
	for range count {
		r := request{Texts: []string{drawText(random, words)}}
		if random.IntN(4) == 0 {
			r.Texts = append(r.Texts, drawText(random, words))
		}
		r.Options = tokenizer.Options{Bare: random.IntN(6) == 0, MaxTokens: []int{0, 0, tokenizer.Unlimited, 5 + random.IntN(30)}[random.IntN(4)]}
		requests = append(requests, r)
	}
	return requests
}

type answer struct {
	IDs, TypeIDs []int
	Offsets      []tokenizer.Span
	Decoded      [2]string // the ids, and every other one backwards
}

func answerOf(t *testing.T, tok *tokenizer.Tokenizer, r request) answer {
	e, err := tok.Tokenize(r.Texts[0], r.Options)
	if len(r.Texts) == 2 {
		e, err = tok.TokenizePair(r.Texts[0], r.Texts[1], r.Options)
	}
	require.NoError(t, err, "%+q", r.Texts)
	got := answer{IDs: e.IDs, TypeIDs: e.TypeIDs, Offsets: e.Offsets}
	got.Decoded[0], err = tok.Decode(e.IDs)
	require.NoError(t, err)

	stream := tok.NewStream()
	for i := len(e.IDs) - 1; i >= 0; i -= 2 {
		piece, err := stream.Next(e.IDs[i])
		require.NoError(t, err)
		require.True(t, utf8.ValidString(piece))
		got.Decoded[1] += piece
	}
	rest, err := stream.Flush()
	require.NoError(t, err)
	got.Decoded[1] += rest
	return got
}

func compare(t *testing.T, path string, requests []request) {
	const mostShown = 3
	tok, err := tokenizer.Open(path)
	require.NoError(t, err)
	var wanted []answer
	ask(t, requests, &wanted, path)
	require.Len(t, wanted, len(requests))
	differences := 0
	for i, r := range requests {
		if got := answerOf(t, tok, r); !assert.ObjectsAreEqual(wanted[i], got) {
			if differences++; differences <= mostShown {
				t.Errorf("%+q, %+v:\nwant %s\ngot  %s", r.Texts, r.Options, wanted[i], got)
			}
		}
	}
	assert.Zero(t, differences, "of %d", len(requests))
}

func (a answer) String() string {
	return fmt.Sprintf("%v %v %v %+q", a.IDs, a.TypeIDs, a.Offsets, a.Decoded)
}

func TestEveryComponentIsHuggingFaces(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	folder, requests := t.TempDir(), drawRequests(t, 100*testenv.Draws(5))
	var corpus []string
	for _, r := range requests[:100] {
		corpus = append(corpus, r.Texts...)
	}
	ask[[]string, answer](t, corpus, nil, "make", folder)
	paths, err := filepath.Glob(filepath.Join(folder, "*.json"))
	require.NoError(t, err)
	require.Len(t, paths, 20)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			compare(t, path, requests)
		})
	}
}

var repositories = []string{
	"sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased", "google-bert/bert-base-cased",
	"openai-community/gpt2", "FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny",
	"google-t5/t5-small", "FacebookAI/xlm-roberta-base",
}

func TestPublishedTokenizersAreHuggingFaces(t *testing.T) {
	t.Parallel()
	requests := drawRequests(t, 1000*testenv.Draws(4))
	for r := rune(0); *everyCharacter && r <= unicode.MaxRune; r++ {
		if unicode.In(r, unicode.L, unicode.M, unicode.N, unicode.P, unicode.S, unicode.Z, unicode.Cc, unicode.Cf) {
			requests = append(requests, request{Texts: []string{"a" + string(r) + "b " + string(r) + "1"}})
		}
	}
	for _, repository := range repositories {
		t.Run(filepath.Base(repository), func(t *testing.T) {
			t.Parallel()
			compare(t, published.File(t, repository, "tokenizer.json"), requests)
		})
	}
}
