// Package chat writes a conversation as a model was trained to read it, by the Jinja template that comes with the model.
//
// A template is a program: it reads no files, but may run for ever. Take it only from where you would take a module.
package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/nikolalohinski/gonja/v2"
	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/loaders"
)

// Message is one turn of a conversation.
type Message struct {
	Role    string // "system", "user" or "assistant"
	Content string
}

// Template is a model's way to write a conversation. Any number of goroutines may use it at once.
type Template struct {
	template *exec.Template
	tokens   map[string]any
}

// Open reads the template in a model's folder: chat_template.jinja, or else the one in tokenizer_config.json.
func Open(folder string) (*Template, error) {
	var s settings
	data, err := readText(filepath.Join(folder, "tokenizer_config.json"))
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if err != nil {
		return nil, fmt.Errorf("read the tokenizer_config.json of %s: %w", folder, err)
	}
	switch own, err := readText(filepath.Join(folder, "chat_template.jinja")); {
	case err == nil:
		s.Template = source(own)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case s.Template == "":
		return nil, fmt.Errorf("%s has no chat template: use a model that was tuned for instructions", folder)
	}
	t, err := parse(s)
	if err != nil {
		return nil, fmt.Errorf("the chat template of %s: %w", folder, err)
	}
	return t, nil
}

func readText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

func parse(s settings) (t *Template, err error) {
	defer reportPanic(&err)
	const name = "/template"
	loader, err := loaders.NewMemoryLoader(map[string]string{name: string(s.Template)})
	if err != nil {
		return nil, err
	}
	asTransformers := config.New()
	asTransformers.TrimBlocks, asTransformers.LeftStripBlocks = true, true
	t = &Template{tokens: s.tokens()}
	t.template, err = exec.NewTemplate(name, asTransformers, loader, gonja.DefaultEnvironment)
	return t, cmp.Or(errors.Unwrap(err), err) // the outer error quotes the whole template
}

// reportPanic is for the Jinja library, which panics on some mistakes in a template.
func reportPanic(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("the template fails: %v", fault)
	}
}

// Prompt returns the text after which the model writes the assistant's next turn. It has its special tokens already, so
// tokenize it with tokenizer.Options{Bare: true}.
func (t *Template) Prompt(messages []Message) (text string, err error) {
	defer reportPanic(&err)
	turns := make([]any, len(messages))
	for i, m := range messages {
		turns[i] = map[string]any{"role": m.Role, "content": m.Content}
	}
	var refusal error
	variables := map[string]any{
		"messages": turns, "add_generation_prompt": true,
		"raise_exception": func(reason string) (string, error) {
			refusal = fmt.Errorf("the chat template refuses these messages: %s", reason)
			return "", refusal
		},
	}
	maps.Copy(variables, t.tokens)
	text, err = t.template.ExecuteToString(exec.NewContext(variables))
	if refusal != nil {
		return "", refusal
	}
	return text, err
}
