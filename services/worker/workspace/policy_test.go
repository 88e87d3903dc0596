package workspace

import (
	"os"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestWhichDirectoryAJobGets(t *testing.T) {
	top := testenv.Dir(t)
	root := top + "/root"
	outside := top + "/outside"
	for _, dir := range []string{root + "/a", root + "/b", outside} {
		testenv.Must(t, os.MkdirAll(dir, 0o700))
	}
	testenv.Must(t, os.Symlink(outside, root+"/escape"))
	testenv.Must(t, os.Symlink(root+"/a", root+"/moved"))

	server := Policy{Root: root}
	local := Policy{Root: root, AllowOutside: true}
	in := func(dir string) job.Workspace { return job.Workspace{Folder: "begun", Directory: dir} }
	at := func(dir string) job.Request { return job.Request{Directory: dir} }
	source := job.Source{Repo: "https://example.com/a.git", Ref: "main"}
	otherRef := job.Source{Repo: source.Repo, Ref: "dev"}
	cloned := job.Workspace{Folder: "begun", Source: source}
	for name, test := range map[string]struct {
		policy    Policy
		request   job.Request
		current   job.Workspace
		want, err string
	}{
		"no root":                   {},
		"no root, but a directory":  {request: at("a"), err: "private workspace"},
		"the default":               {policy: server, want: root},
		"private by default":        {policy: Policy{Root: root, PrivateByDefault: true}},
		"a relative path":           {policy: server, request: at("a"), want: root + "/a"},
		"up and out":                {policy: server, request: at("../outside"), err: "is outside"},
		"out through a link":        {policy: server, request: at("escape"), err: "is outside"},
		"outside and missing":       {policy: server, request: at(top + "/none"), err: "is outside"},
		"missing":                   {policy: server, request: at("none"), err: "not a folder"},
		"outside, for a client":     {policy: local, request: at(outside), want: outside},
		"above the worker's data":   {policy: Policy{Root: root, OffLimits: []string{root + "/b"}}, err: "overlaps"},
		"a follow-up":               {policy: server, current: in(root + "/a"), want: root + "/a"},
		"a private follow-up":       {policy: server, current: in("")},
		"a private fork":            {policy: server, current: job.Workspace{Private: true}},
		"a change of directory":     {policy: server, request: at("b"), current: in(root + "/a"), err: "whole life"},
		"a change from private":     {policy: server, request: at("b"), current: in(""), err: "whole life"},
		"moved, with a link":        {policy: server, current: in(root + "/moved"), want: root + "/a"},
		"gone":                      {policy: server, current: in(root + "/gone"), err: "is gone"},
		"gone, with a new path":     {policy: server, request: at("b"), current: in(root + "/gone"), want: root + "/b"},
		"another project's":         {policy: local, current: in(outside), err: "choose another context_id"},
		"another project's, named":  {policy: local, request: at(outside), current: in(outside), want: outside},
		"a repository":              {policy: server, request: job.Request{Source: source}},
		"the same repository":       {policy: server, request: job.Request{Source: job.Source{Repo: source.Repo}}, current: cloned},
		"another ref":               {request: job.Request{Source: otherRef}, current: cloned, err: "keeps"},
		"a repository, once inside": {policy: server, request: job.Request{Source: source}, current: in(root), err: "keeps"},
	} {
		got, err := test.policy.Choose(test.request, test.current)
		if got != test.want || (err == nil) != (test.err == "") || err != nil && !strings.Contains(err.Error(), test.err) {
			t.Errorf("%s: got %q, %v; want %q, %q", name, got, err, test.want, test.err)
		}
	}
}

func TestTurnsInNestedDirectoriesLearnOfEachOther(t *testing.T) {
	var writers Writers
	leaveOuter := writers.enter("/project")
	leaveOther := writers.enter("/project-two")
	if !writers.enter("/project/sub")() || !leaveOuter() {
		t.Error("the turns in a directory and below it did not overlap")
	}
	if leaveOther() || writers.enter("/project")() {
		t.Error("a turn overlapped with one beside it, or with one that had ended")
	}
}
