package gitcmd

import "testing"

func TestAFreshConfigIsWrittenAsGitWritesIt(t *testing.T) {
	for name, c := range map[string]struct{ got, want string }{
		"SHA-1": {FormatConfig(false, "bare", "true"), "[core]\n\trepositoryformatversion = 0\n\tbare = true\n"},
		"SHA-256": {
			FormatConfig(true, "bare", "false"),
			"[core]\n\trepositoryformatversion = 1\n\tbare = false\n[extensions]\n\tobjectformat = sha256\n",
		},
		"origin": {
			OriginConfig("file:///a#b", "promisor", "true"),
			"[remote \"origin\"]\n\turl = \"file:///a#b\"\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n\tpromisor = true\n",
		},
		"a name cannot end its section": {
			UpstreamConfig("a\"]\n[b", "main"),
			`[branch "a\"]\n[b"]` + "\n\tremote = origin\n\tmerge = refs/heads/main\n",
		},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %q, want %q", name, c.got, c.want)
		}
	}
}
