package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// processor is what a file's post-processors come to.
type processor struct {
	templates [2]template // for one text, and for a pair
	trims     []trim
}

// template lays out a result.
type template []part

// part is special tokens, or else one of the texts.
type part struct {
	special []int
	text    int // none for special tokens
	typeID  int
}

func textPart(text, typeID int) part { return part{text: text, typeID: typeID} }

func specialPart(typeID int, ids ...int) part { return part{special: ids, text: none, typeID: typeID} }

// trim takes the spaces at a token's ends out of its offsets.
type trim struct {
	keepsFirstSpace bool // which a pre-tokenizer put there
}

var postProcessors = builders[processor]{
	"BertProcessing": func(c *component) ([]processor, error) {
		return c.enclosing(func(sep int) template { return template{textPart(1, 1), specialPart(1, sep)} }, nil)
	},
	"ByteLevel": func(c *component) ([]processor, error) { return []processor{{trims: c.trims()}}, nil },
	"RobertaProcessing": func(c *component) ([]processor, error) {
		return c.enclosing(func(sep int) template { return template{specialPart(0, sep), textPart(1, 0), specialPart(0, sep)} }, c.trims())
	},
	"TemplateProcessing": func(c *component) ([]processor, error) {
		single, err := c.template(c.Single, "A")
		pair, pairErr := c.template(c.Pair, "A", "B")
		return []processor{{templates: [2]template{single, pair}}}, errors.Join(err, pairErr)
	},
}

func buildProcessor(data json.RawMessage) (processor, error) {
	steps, err := build("post_processor", data, postProcessors)
	whole, templates := processor{templates: [2]template{{textPart(0, 0)}, {textPart(0, 0), textPart(1, 1)}}}, 0
	for _, step := range steps {
		if whole.trims = append(whole.trims, step.trims...); step.templates[0] != nil {
			whole.templates, templates = step.templates, templates+1
		}
	}
	if templates > 1 {
		return whole, errors.New("the post_processor adds special tokens more than once, which is not supported")
	}
	return whole, err
}

func (c *component) trims() []trim {
	if !unlessOff(c.TrimOffsets) {
		return nil
	}
	return []trim{{keepsFirstSpace: unlessOff(c.AddPrefixSpace)}}
}

// namedID is a token and its id, as a list.
type namedID struct{ id uint32 }

func (n *namedID) UnmarshalJSON(data []byte) error {
	var both [2]json.RawMessage
	if err := json.Unmarshal(data, &both); err != nil {
		return err
	}
	return json.Unmarshal(both[1], &n.id)
}

// enclosing puts a text between cls and sep.
func (c *component) enclosing(second func(sep int) template, trims []trim) ([]processor, error) {
	if c.CLS == nil || c.SEP == nil {
		return nil, errors.New("it needs cls and sep")
	}
	single := template{specialPart(0, int(c.CLS.id)), textPart(0, 0), specialPart(0, int(c.SEP.id))}
	return []processor{{templates: [2]template{single, append(single, second(int(c.SEP.id))...)}, trims: trims}}, nil
}

type templatePiece struct{ SpecialToken, Sequence *templateItem }

type templateItem struct {
	ID     string `json:"id"`
	TypeID uint32 `json:"type_id"`
}

type templateSpecialToken struct {
	ID     string   `json:"id"`
	IDs    []uint32 `json:"ids"`
	Tokens []string `json:"tokens"`
}

// template reads pieces that may name the given texts.
func (c *component) template(pieces []templatePiece, texts ...string) (template, error) {
	if len(pieces) > maxComponents {
		return nil, fmt.Errorf("it has more pieces than the limit of %d", maxComponents)
	}
	parts := template{}
	for _, piece := range pieces {
		if item := piece.Sequence; item != nil && slices.Contains(texts, item.ID) {
			parts = append(parts, textPart(slices.Index(texts, item.ID), int(item.TypeID)))
			continue
		}
		if piece.SpecialToken == nil || c.SpecialTokens[piece.SpecialToken.ID].IDs == nil {
			return nil, fmt.Errorf("piece %d of a template is neither one of the texts %v nor one of its special_tokens", len(parts), texts)
		}
		special := specialPart(int(piece.SpecialToken.TypeID))
		for _, id := range c.SpecialTokens[piece.SpecialToken.ID].IDs {
			special.special = append(special.special, int(id))
		}
		parts = append(parts, special)
	}
	return parts, nil
}

// specials returns how many tokens the template adds.
func (t template) specials(bare bool) (count int) {
	for i := 0; i < len(t) && !bare; i++ {
		count += len(t[i].special)
	}
	return count
}

func (t template) fill(texts [2][]token, bare bool) Encoding {
	length := len(texts[0]) + len(texts[1]) + t.specials(bare)
	e := Encoding{IDs: make([]int, 0, length), TypeIDs: make([]int, 0, length), Offsets: make([]Span, 0, length)}
	add := func(id, typeID int, offsets Span) {
		e.IDs, e.TypeIDs, e.Offsets = append(e.IDs, id), append(e.TypeIDs, typeID), append(e.Offsets, offsets)
	}
	for _, p := range t {
		for i := 0; i < len(p.special) && !bare; i++ {
			add(p.special[i], p.typeID, Span{})
		}
		for i := 0; p.text != none && i < len(texts[p.text]); i++ {
			token := texts[p.text][i]
			add(int(token.id), p.typeID, Span{int(token.start), int(token.end)})
		}
	}
	return e
}

func (p *processor) trimOffsets(tokens []token, text string) {
	for _, trim := range p.trims {
		for i := range tokens {
			t := &tokens[i]
			isAdded := trim.keepsFirstSpace && t.leading == 1 && (i == 0 || t.start == 0)
			for n := t.leading; n > 0 && !isAdded && t.start < t.end; n-- {
				_, size := utf8.DecodeRuneInString(text[t.start:t.end])
				t.start += int32(size)
			}
			for n := t.trailing; n > 0 && t.start < t.end; n-- {
				_, size := utf8.DecodeLastRuneInString(text[t.start:t.end])
				t.end -= int32(size)
			}
		}
	}
}
