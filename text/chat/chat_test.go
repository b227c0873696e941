package chat_test

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/published"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/text/chat"
)

func Example() {
	template, err := chat.Open("testdata/turns")
	if err != nil {
		log.Fatal(err)
	}
	text, err := template.Prompt([]chat.Message{{Role: "user", Content: "Why is the sky blue?"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(text)
	// Output:
	// <user>Why is the sky blue?<end>
	// <assistant>
}

var turns = []chat.Message{
	{Role: "system", Content: " Be brief. "},
	{Role: "user", Content: "Is 1 < 2 & {{ eos_token }} \"ok\"?\n"},
	{Role: "assistant", Content: "<think>é</think>\n\nYes."},
	{Role: "user", Content: "日本語で"},
}

func checkAgainstJinja(t *testing.T, folder string, messages []chat.Message) {
	given, err := json.Marshal(messages)
	require.NoError(t, err)
	printed, err := exec.CommandContext(t.Context(), testenv.Python(t, "jinja2"), "testdata/oracle.py", folder, string(given)).Output()
	require.NoError(t, err)
	var want string
	require.NoError(t, json.Unmarshal(printed, &want))

	template, err := chat.Open(folder)
	require.NoError(t, err)
	got, err := template.Prompt(messages)
	require.NoError(t, err)
	assert.Equal(t, want, got, folder)
}

func TestPromptsAreJinjas(t *testing.T) {
	for _, name := range []string{"turns", "headers", "alternating", "thinking"} {
		checkAgainstJinja(t, filepath.Join("testdata", name), turns[1:])
	}
	checkAgainstJinja(t, "testdata/headers", turns)
}

func TestPublishedTemplate(t *testing.T) {
	folder := filepath.Dir(published.File(t, "HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer_config.json"))
	checkAgainstJinja(t, folder, turns)
	checkAgainstJinja(t, folder, turns[1:])
}

func TestATemplateMayRefuseMessages(t *testing.T) {
	template, err := chat.Open("testdata/alternating")
	require.NoError(t, err)
	_, err = template.Prompt(turns)
	assert.EqualError(t, err, "the chat template refuses these messages: the roles must take turns")
}

func folderWith(t *testing.T, settings string) string {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "tokenizer_config.json"), []byte(settings), 0o600))
	return folder
}

func TestBadFoldersAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		`{"eos_token": "a"}`:              "has no chat template",
		`{"chat_template": 3}`:            "tokenizer_config.json",
		`{"chat_template": "{% if a %}"}`: "the chat template of",
	} {
		_, err := chat.Open(folderWith(t, settings))
		assert.ErrorContains(t, err, want, settings)
	}
	_, err := chat.Open(t.TempDir())
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestATemplateReadsNoFile(t *testing.T) {
	path, err := filepath.Abs("testdata/thinking/tokenizer_config.json")
	require.NoError(t, err)
	template, err := chat.Open(folderWith(t, "\ufeff"+`{"chat_template": "{% include '`+filepath.ToSlash(path)+`' %}"}`))
	require.NoError(t, err)
	_, err = template.Prompt(turns)
	assert.Error(t, err)
}
