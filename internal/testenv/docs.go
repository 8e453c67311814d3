package testenv

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// Snippets returns the code blocks of one language in the README and the manual.
func Snippets(t testing.TB, language string) (snippets []string) {
	pages, _ := filepath.Glob(filepath.Join(moduleRoot(t), "docs", "*.md"))
	for _, page := range append(pages, filepath.Join(moduleRoot(t), "README.md")) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```"+language+"\r?\n(.*?)```").FindAllSubmatch(text, -1) {
			snippets = append(snippets, string(block[1]))
		}
	}
	if len(snippets) == 0 {
		t.Fatalf("the docs have no %s", language)
	}
	return snippets
}
