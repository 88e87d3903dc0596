package console

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestEachErrorCodeHasARemedy(t *testing.T) {
	source, err := os.ReadFile(testenv.Root("pkg", "job", "error.go"))
	testenv.Must(t, err)
	remedies, err := web.ReadFile("web/problems.js")
	testenv.Must(t, err)
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(string(source), -1)
	if len(codes) == 0 {
		t.Fatal("no code was found")
	}
	for _, code := range codes {
		if !strings.Contains(string(remedies), "\n  "+code[1]+`: "`) {
			t.Errorf("problems.js has no remedy for %s", code[1])
		}
	}
}
