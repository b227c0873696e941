package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// file is a tokenizer.json.
type file struct {
	AddedTokens   []addedToken    `json:"added_tokens"`
	Normalizer    json.RawMessage `json:"normalizer"`
	PreTokenizer  json.RawMessage `json:"pre_tokenizer"`
	Model         *modelFields    `json:"model"`
	PostProcessor json.RawMessage `json:"post_processor"`
	Decoder       json.RawMessage `json:"decoder"`
	Truncation    *truncation     `json:"truncation"`
}

// Load is Open for a file's contents, such as those of go:embed. It does not keep data.
func Load(data []byte) (*Tokenizer, error) {
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("the file is past the limit of %d bytes", maxFileBytes)
	}
	var f file
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &f); err != nil {
		return nil, fmt.Errorf("not a tokenizer.json of Hugging Face's: %w", err)
	}
	if f.Model == nil {
		return nil, errors.New(`the file has no "model": give the one that is named tokenizer.json, and not its config or vocabulary`)
	}
	t := &Tokenizer{}
	var problems [6]error
	t.model, t.vocabulary, problems[0] = f.Model.build()
	t.normalizers, problems[1] = build("normalizer", f.Normalizer, normalizers)
	t.splitters, problems[2] = build("pre_tokenizer", f.PreTokenizer, preTokenizers)
	t.processor, problems[3] = buildProcessor(f.PostProcessor)
	t.decoders, problems[4] = buildDecoders(f.Decoder)
	if f.Truncation != nil {
		t.truncation, problems[5] = *f.Truncation, f.Truncation.check()
	}
	if err := errors.Join(problems[:]...); err != nil {
		return nil, err
	}
	if err := t.add(f.AddedTokens); err != nil {
		return nil, err
	}
	return t, nil
}

// component has the fields of every normalizer, pre-tokenizer, post-processor and decoder. One that is not here might
// change the tokens, so it is an error.
type component struct {
	Type string `json:"type"`

	Normalizers   []json.RawMessage `json:"normalizers"`
	PreTokenizers []json.RawMessage `json:"pretokenizers"`
	Processors    []json.RawMessage `json:"processors"`
	Decoders      []json.RawMessage `json:"decoders"`

	CleanText          bool   `json:"clean_text"`
	HandleChineseChars bool   `json:"handle_chinese_chars"`
	StripAccents       *bool  `json:"strip_accents"`
	Lowercase          bool   `json:"lowercase"`
	StripLeft          bool   `json:"strip_left"`
	StripRight         bool   `json:"strip_right"`
	Prepend            string `json:"prepend"`
	Charsmap           []byte `json:"precompiled_charsmap"`

	Pattern          patternFields `json:"pattern"`
	Content          string        `json:"content"`
	Behavior         string        `json:"behavior"`
	Invert           bool          `json:"invert"`
	Delimiter        string        `json:"delimiter"`
	IndividualDigits bool          `json:"individual_digits"`
	AddPrefixSpace   *bool         `json:"add_prefix_space"`
	TrimOffsets      *bool         `json:"trim_offsets"`
	UseRegex         *bool         `json:"use_regex"`
	Replacement      string        `json:"replacement"`
	ReplacementAgain string        `json:"str_rep"`
	PrependScheme    string        `json:"prepend_scheme"`
	Split            *bool         `json:"split"`

	Single        []templatePiece                 `json:"single"`
	Pair          []templatePiece                 `json:"pair"`
	SpecialTokens map[string]templateSpecialToken `json:"special_tokens"`
	CLS           *namedID                        `json:"cls"`
	SEP           *namedID                        `json:"sep"`

	Prefix  string `json:"prefix"`
	Suffix  string `json:"suffix"`
	Cleanup bool   `json:"cleanup"`
	Start   int    `json:"start"`
	Stop    int    `json:"stop"`
}

// unlessOff reads a flag that is on by default.
func unlessOff(flag *bool) bool { return flag == nil || *flag }

func decodeStrictly[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Limits on one of a file's sections, far above real use.
const maxNesting, maxComponents = 8, 256

// flattened returns the components of a section in order, with the members of each Sequence in its place.
func flattened(data json.RawMessage, depth int) (all []*component, err error) {
	var c *component
	if len(data) > 0 {
		err = decodeStrictly(data, &c)
	}
	switch {
	case err != nil || c == nil:
		return nil, err
	case c.Type != "Sequence":
		return []*component{c}, nil
	case depth == maxNesting:
		return nil, fmt.Errorf("its sequences are nested past the limit of %d", maxNesting)
	}
	for _, member := range slices.Concat(c.Normalizers, c.PreTokenizers, c.Processors, c.Decoders) {
		members, err := flattened(member, depth+1)
		if err != nil {
			return nil, err
		}
		if all = append(all, members...); len(all) > maxComponents {
			return nil, fmt.Errorf("it has more components than the limit of %d", maxComponents)
		}
	}
	return all, nil
}

// builders make the steps that each type of component stands for.
type builders[Step any] map[string]func(c *component) ([]Step, error)

func always[Step any](steps ...Step) func(*component) ([]Step, error) {
	return func(*component) ([]Step, error) { return steps, nil }
}

func build[Step any](section string, data json.RawMessage, known builders[Step]) (steps []Step, err error) {
	components, err := flattened(data, 0)
	if err != nil {
		return nil, fmt.Errorf("the %s: %w", section, err)
	}
	for _, c := range components {
		if known[c.Type] == nil {
			return nil, fmt.Errorf("the %s %q is not supported: want one of %s", section, c.Type, listed(known))
		}
		more, err := known[c.Type](c)
		if err != nil {
			return nil, fmt.Errorf("the %s %s: %w", section, c.Type, err)
		}
		steps = append(steps, more...)
	}
	return steps, nil
}

func listed[V any](table map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(table)), ", ")
}

func oneCharacter(field, value string) (rune, error) {
	if runes := []rune(value); len(runes) == 1 {
		return runes[0], nil
	}
	return 0, fmt.Errorf("its %s is %q, and must be one character", field, value)
}
