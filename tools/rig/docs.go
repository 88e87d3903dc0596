package rig

import (
	"os"
	"regexp"

	"github.com/agentshim/agentshim/internal/testenv"
)

// Examples returns the code blocks of one language in a page of the docs.
func Examples(t testenv.T, page, language string) (blocks []string) {
	content, err := os.ReadFile(testenv.Root(page))
	testenv.Must(t, err)
	for _, found := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(content), -1) {
		blocks = append(blocks, found[1])
	}
	return blocks
}
