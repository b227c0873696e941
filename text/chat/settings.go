package chat

import (
	"encoding/json"
	"slices"
)

// settings is the part of a tokenizer_config.json that a template uses.
type settings struct {
	Template source `json:"chat_template"`
	Begin    token  `json:"bos_token"`
	End      token  `json:"eos_token"`
	Padding  token  `json:"pad_token"`
	Unknown  token  `json:"unk_token"`
}

// tokens returns the special tokens that the model has, by their names in a template.
func (s settings) tokens() map[string]any {
	named := map[string]any{}
	for name, text := range map[string]token{"bos_token": s.Begin, "eos_token": s.End, "pad_token": s.Padding, "unk_token": s.Unknown} {
		if text != "" {
			named[name] = string(text)
		}
	}
	return named
}

// token is a text, or an object with that as its content.
type token string

func (t *token) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, &struct{ Content *string }{(*string)(t)})
	}
	return json.Unmarshal(data, (*string)(t))
}

// source is a template, or a list of named ones of which the default counts.
type source string

func (s *source) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(s))
	}
	type named struct{ Name, Template string }
	var list []named
	err := json.Unmarshal(data, &list)
	if i := slices.IndexFunc(list, func(n named) bool { return n.Name == "default" }); i >= 0 {
		*s = source(list[i].Template)
	}
	return err
}
