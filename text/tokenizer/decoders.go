package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// decoder is one step from tokens to text, with the state of one text. It passes what it has finished to the next.
type decoder struct {
	push  func(token string) error
	flush func() error
}

type newDecoder func(next decoder) decoder

// decoderStep is a decoder of a file. After one that joins, the tokens are one, which comes in pieces.
type decoderStep struct {
	begin newDecoder
	joins bool
	// inPieces, if there is one, does the same to a single token as it comes.
	inPieces newDecoder
}

const maxDecodedBytes = 16 * maxTextBytes

var errTooLong = fmt.Errorf("the decoded text is past the limit of %d bytes", maxDecodedBytes)

var decoders = builders[decoderStep]{
	"BPEDecoder":   func(c *component) ([]decoderStep, error) { return []decoderStep{{begin: endingWords(c.Suffix)}}, nil },
	"ByteFallback": always(decoderStep{begin: joinByteTokens}),
	"ByteLevel":    always(decoderStep{begin: fromBytes, joins: true}),
	"Fuse":         always(decoderStep{begin: unchanged, joins: true, inPieces: unchanged}),
	"Metaspace": func(c *component) ([]decoderStep, error) {
		space, scheme, err := metaspaceOf(c)
		return []decoderStep{{begin: eachToken(func(token string, isFirst bool) (string, error) {
			if isFirst && scheme != prependNever {
				return strings.ReplaceAll(token, string(space), ""), nil
			}
			return strings.ReplaceAll(token, string(space), " "), nil
		})}}, err
	},
	"Replace":   replaceDecoder,
	"Strip":     stripDecoder,
	"WordPiece": wordPieceDecoder,
}

func buildDecoders(data json.RawMessage) (chain []newDecoder, _ error) {
	if len(data) == 0 || string(data) == "null" {
		return []newDecoder{eachToken(spaced)}, nil
	}
	steps, err := build("decoder", data, decoders)
	isJoined := false
	for _, step := range steps {
		switch {
		case !isJoined:
			chain = append(chain, step.begin)
		case step.inPieces != nil:
			chain = append(chain, step.inPieces)
		default:
			chain = append(chain, untilTheEnd, step.begin)
		}
		isJoined = isJoined || step.joins
	}
	return chain, err
}

func unchanged(next decoder) decoder { return next }

func spaced(token string, isFirst bool) (string, error) {
	if isFirst {
		return token, nil
	}
	return " " + token, nil
}

func eachToken(rewrite func(token string, isFirst bool) (string, error)) newDecoder {
	return func(next decoder) decoder {
		isFirst := true
		return decoder{flush: next.flush, push: func(token string) error {
			token, err := rewrite(token, isFirst)
			if isFirst = false; err != nil {
				return err
			}
			return next.push(token)
		}}
	}
}

// untilTheEnd gathers the pieces of a joined token.
func untilTheEnd(next decoder) decoder {
	var whole strings.Builder
	return decoder{
		push: func(piece string) error {
			whole.WriteString(piece)
			return nil
		},
		flush: func() error { return errors.Join(next.push(whole.String()), next.flush()) },
	}
}

// tidyings take the space from before punctuation and English contractions, in this order.
var tidyings = [][2]string{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"}, {" n't", "n't"},
	{" 'm", "'m"}, {" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
}

func wordPieceDecoder(c *component) ([]decoderStep, error) {
	return []decoderStep{{begin: eachToken(func(token string, isFirst bool) (string, error) {
		if rest, continues := strings.CutPrefix(token, c.Prefix); continues && !isFirst {
			token = rest
		} else if !isFirst {
			token = " " + token
		}
		for i := 0; c.Cleanup && i < len(tidyings); i++ {
			token = strings.ReplaceAll(token, tidyings[i][0], tidyings[i][1])
		}
		return token, nil
	})}}, nil
}

// endingWords makes a space of each word's suffix, but the last token's.
func endingWords(suffix string) newDecoder {
	return func(next decoder) decoder {
		var held *string
		release := func(space string) error {
			if held == nil {
				return nil
			}
			return next.push(strings.ReplaceAll(*held, suffix, space))
		}
		return decoder{
			push: func(token string) error {
				err := release(" ")
				held = &token
				return err
			},
			flush: func() error { return errors.Join(release(""), next.flush()) },
		}
	}
}

func replaceDecoder(c *component) ([]decoderStep, error) {
	p, err := c.Pattern.compile()
	replace := replacing(p, c.Content)
	return []decoderStep{{begin: eachToken(func(token string, _ bool) (string, error) {
		if token == "" {
			return "", nil
		}
		e := encoder{room: min(roomFor(len(token)), maxTextBytes)}
		return string(appendText(nil, replace(&e, charsOf(token)))), e.err
	})}}, err
}

// stripDecoder takes a character off a token's ends, up to so many times.
func stripDecoder(c *component) ([]decoderStep, error) {
	_, err := oneCharacter("content", c.Content)
	strip := func(token string, most int, cut func(string, string) (string, bool)) (rest string, count int) {
		for found := true; found && count < most; {
			if token, found = cut(token, c.Content); found {
				count++
			}
		}
		return token, count
	}
	step := decoderStep{begin: eachToken(func(token string, _ bool) (string, error) {
		token, _ = strip(token, c.Start, strings.CutPrefix)
		token, _ = strip(token, c.Stop, strings.CutSuffix)
		return token, nil
	})}
	if c.Stop == 0 {
		step.inPieces = func(next decoder) decoder {
			left := c.Start
			return decoder{flush: next.flush, push: func(piece string) error {
				piece, count := strip(piece, left, strings.CutPrefix)
				if left -= count; piece != "" {
					left = 0
				}
				return next.push(piece)
			}}
		}
	}
	return []decoderStep{step}, err
}

// joinByteTokens makes text of each run of tokens such as <0xE2>. If that is not UTF-8, each byte is a U+FFFD.
func joinByteTokens(next decoder) decoder {
	var run []byte
	release := func() (err error) {
		if len(run) > 0 && utf8.Valid(run) {
			err = next.push(string(run))
			run = run[:0]
		}
		for ; len(run) > 0 && err == nil; run = run[1:] {
			err = next.push(string(utf8.RuneError))
		}
		return err
	}
	return decoder{
		push: func(token string) error {
			if len(token) == len("<0x00>") && strings.HasPrefix(token, "<0x") && strings.HasSuffix(token, ">") {
				if b, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
					run = append(run, byte(b))
					return nil
				}
			}
			return errors.Join(release(), next.push(token))
		},
		flush: func() error { return errors.Join(release(), next.flush()) },
	}
}

// fromBytes undoes asBytes, and holds back the bytes of an unfinished character.
func fromBytes(next decoder) decoder {
	var pending, text []byte
	repair := unicode.UTF8.NewDecoder()
	release := func(isEnd bool) error {
		text = append(text[:0], make([]byte, utf8.RuneLen(utf8.RuneError)*len(pending))...)
		written, read, _ := repair.Transform(text, pending, isEnd) // it fails only to say that it left some
		pending = append(pending[:0], pending[read:]...)
		return next.push(string(text[:written]))
	}
	return decoder{
		push: func(token string) error {
			pending = appendBytes(pending, token)
			return release(false)
		},
		flush: func() error { return errors.Join(release(true), next.flush()) },
	}
}

// appendBytes takes a token with any character that stands for no byte, as an added one may have, as it is.
func appendBytes(bytes []byte, token string) []byte {
	before := len(bytes)
	for _, r := range token {
		b, ok := charBytes[r]
		if !ok {
			return append(bytes[:before], token...)
		}
		bytes = append(bytes, b)
	}
	return bytes
}
