package cli

import (
	"fmt"
	"testing"
)

func TestAReviewIsPrintedForAPersonOrAsTheToolGivesIt(t *testing.T) {
	const review = `"summary":"One bug.","findings":[{"severity":"high","file":"a.go","line":7,"title":"Leak","detail":"Close\nit."}]`
	f := newFixture(t)
	f.tool("review", `{"jobId":"j1"}`, `{"jobId":"j1"}`, `{"jobId":"j2"}`)
	f.job("j1", "codex", "", fmt.Sprintf(`{"state":"completed","jobId":"j1","output":%q}`, "{"+review+"}"))
	const printed = "One bug.\n\na.go:7: high: Leak\n  Close\n  it.\n"
	equal(t, f.run("review", "codex", "--base", "main", "only", "leaks"), outcome{stdout: printed})
	contains(t, f.calls.String(), `review {"agent":"codex","base":"main","instructions":"only leaks","wait_s":0}`)
	equal(t, f.run("review", "codex", "--json", "-c", "fix", "--context-agent", "claude").stdout, "{"+review+`,"jobId":"j1"}`+"\n")
	contains(t, f.calls.String(), `"fork_from":"fix","fork_agent":"claude"`)

	f.job("j2", "codex", "", `{"state":"timeout","jobId":"j2","rawError":"timeout"}`)
	equal(t, f.run("review", "codex"), outcome{code: 124, stderr: "codex, job j2: timeout\n"})
}
