package deploy

import (
	"regexp"
	"strings"
	"testing"
)

var codeBlock = regexp.MustCompile("(?s)```\\w+\n(.*?)```")

// fromManual returns the lines of the one code block in docs/deploy.md that holds a phrase.
func fromManual(t *testing.T, phrase string) (lines []string) {
	t.Helper()
	for _, block := range codeBlock.FindAllStringSubmatch(read(t, "docs/deploy.md"), -1) {
		if !strings.Contains(block[1], phrase) {
			continue
		}
		if lines != nil {
			t.Fatalf("the manual has two blocks with %q", phrase)
		}
		lines = strings.Split(strings.TrimSpace(block[1]), "\n")
	}
	if lines == nil {
		t.Fatalf("the manual has no block with %q", phrase)
	}
	return lines
}
