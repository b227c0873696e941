//go:build linux && amd64

package release

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	code, link := regexp.MustCompile("(?s)```.*?```|`[^`]*`"), regexp.MustCompile(`\]\(([^):]*)\)`)
	for _, page := range manual(t) {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(string(read(t, page)), ""), -1) {
			name, anchor, _ := strings.Cut(match[1], "#")
			path := page
			if name != "" {
				path = filepath.Join(filepath.Dir(page), name)
			}
			if _, err := os.Stat(path); assert.NoError(t, err, page) && anchor != "" {
				assert.Contains(t, anchors(string(read(t, path))), anchor, "%s links to %s", page, match[1])
			}
		}
	}
}

// anchors spells a page's headings as GitHub does.
func anchors(text string) (all []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, match := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}
