package outgoing

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/internal/native/gitrepo"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// carriedSettings are all that a fresh repository takes from the user's config. They decide what git sees as changed,
// and whom the agent's commits name.
var carriedSettings = []string{"core.fileMode", "core.symlinks", "core.autocrlf", "core.eol", "user.name", "user.email"}

// repository is one of the user's. It is only read.
type repository struct{ git gitcmd.Runner }

// ask returns git's answer to a question that has none if git fails, such as the value of a setting.
func (r repository) ask(ctx context.Context, args ...string) string {
	answer, err := r.git.Run(ctx, args...)
	if err != nil {
		return ""
	}
	return answer
}

// resolve returns the commit with that name, or "".
func (r repository) resolve(ctx context.Context, name string) string {
	return r.ask(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
}

// branch returns the branch that is checked out, or "".
func (r repository) branch(ctx context.Context) string {
	return strings.TrimPrefix(r.ask(ctx, "symbolic-ref", "--quiet", "HEAD"), "refs/heads/")
}

func (r repository) usesSHA256(ctx context.Context) bool {
	return r.ask(ctx, "rev-parse", "--show-object-format") == "sha256"
}

func (r repository) initOptions(ctx context.Context) []string {
	if r.usesSHA256(ctx) {
		return []string{"--object-format=sha256"}
	}
	return nil
}

// readSettledIndex returns the index, unless the repository is in the middle of a merge, which would not survive the move.
func (r repository) readSettledIndex(ctx context.Context) ([]gitrepo.Entry, error) {
	index, err := gitrepo.ReadIndex(ctx, r.git)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(index, func(entry gitrepo.Entry) bool { return entry.Stage != "0" }) || r.resolve(ctx, "MERGE_HEAD") != "" {
		return nil, errors.New("a merge or a rebase is unfinished: finish or abort it first")
	}
	return index, nil
}

// ownIgnoreRules returns the repository's info/exclude.
func (r repository) ownIgnoreRules(ctx context.Context) string {
	rules, _ := os.ReadFile(r.pathOf(ctx, "info/exclude")) // There may be none.
	return string(rules) + "\n"
}

// pathOf returns where a file of the .git folder lies, which for a linked worktree is in the main one's.
func (r repository) pathOf(ctx context.Context, name string) string {
	return r.ask(ctx, "rev-parse", "--path-format=absolute", "--git-path", name)
}

// copyOrder says what a fresh repository is to get. Its fields are as in Folder.
type copyOrder struct {
	start       api.Start
	history     int
	allBranches bool
	index       []gitrepo.Entry
}

// copyTo fills an empty repository.
func (r repository) copyTo(ctx context.Context, fresh gitrepo.Repository, order copyOrder) error {
	refs, err := r.refsToCopy(ctx, order)
	if err != nil {
		return err
	}
	var tips []string
	var updates strings.Builder
	for name, commit := range refs {
		tips = append(tips, commit)
		fmt.Fprintf(&updates, "update %s %s\n", name, commit)
	}
	if err := r.copyObjects(ctx, fresh, tips, order); err != nil {
		return err
	}
	if _, err := fresh.Git.RunWithInput(ctx, updates.String(), "update-ref", "--no-deref", "--stdin"); err != nil {
		return err
	}
	branch := r.branch(ctx)
	if branch != "" {
		if _, err := fresh.Git.Run(ctx, "symbolic-ref", "HEAD", "refs/heads/"+branch); err != nil {
			return err
		}
	}
	return errors.Join(
		gitrepo.WriteIndex(ctx, fresh.Git, order.index),
		os.RemoveAll(filepath.Join(fresh.GitDir, "logs")), // They name this machine.
		os.WriteFile(filepath.Join(fresh.GitDir, "config"), []byte(r.freshConfig(ctx, branch, order)), 0o644),
	)
}

// refsToCopy returns commits by the names of their refs.
func (r repository) refsToCopy(ctx context.Context, order copyOrder) (map[string]string, error) {
	refs := map[string]string{}
	if head := r.resolve(ctx, "HEAD"); head != "" {
		name := "HEAD"
		if branch := r.branch(ctx); branch != "" {
			name = "refs/heads/" + branch
		}
		refs[name] = head
	}
	switch start := order.start; {
	case start.Commit == "":
	case start.URL != "" && start.Ref != "":
		refs["refs/remotes/origin/"+start.Ref] = start.Commit
	default:
		refs["refs/agentshim/start"] = start.Commit // This keeps it, whatever becomes of the branch.
	}
	if !order.allBranches {
		return refs, nil
	}
	listed, err := r.git.Run(ctx, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads")
	for line := range strings.Lines(listed) {
		name, commit, _ := strings.Cut(strings.TrimSpace(line), " ")
		refs[name] = commit
	}
	return refs, err
}

// freshConfig is written whole, since `git init` describes this disk, and not the worker's.
func (r repository) freshConfig(ctx context.Context, branch string, order copyOrder) string {
	config := gitcmd.FormatConfig(r.usesSHA256(ctx), "bare", "false")
	for _, setting := range carriedSettings {
		if value := r.ask(ctx, "config", setting); value != "" {
			section, key, _ := strings.Cut(setting, ".")
			config += gitcmd.ConfigSection(section, "", key, value)
		}
	}
	if order.start.URL != "" {
		config += gitcmd.OriginConfig(order.start.URL)
	}
	if branch != "" && order.start.URL != "" && order.start.Ref != "" {
		config += gitcmd.UpstreamConfig(branch, order.start.Ref)
	}
	if slices.ContainsFunc(order.index, func(entry gitrepo.Entry) bool { return entry.Mode == gitrepo.ModeSubmodule }) {
		config += gitrepo.SubmoduleConfig
	}
	return config
}

// copyObjects copies the commits that are to be taken, and the staged files. It cuts the history below them, as a shallow clone is.
func (r repository) copyObjects(ctx context.Context, fresh gitrepo.Repository, tips []string, order copyOrder) error {
	cuts, err := r.findCuts(ctx, tips, order)
	if err != nil {
		return err
	}
	staged, err := r.stagedObjects(ctx, order.index)
	if err != nil {
		return err
	}
	var revisions []string
	for _, commit := range cuts {
		revisions = append(revisions, "--shallow "+commit)
	}
	revisions = slices.Concat(revisions, tips, staged)
	if len(revisions) == 0 {
		return nil
	}
	if len(cuts) > 0 {
		if err := fresh.Append("shallow", gitcmd.JoinLines(cuts)); err != nil {
			return err
		}
	}
	return r.pack(ctx, fresh, revisions)
}

// pack gives a repository one pack with all that the revisions reach. The fresh one borrows the objects and packs them itself,
// which spares it hashing each again. Only a partial clone has to send them, since it may need to fetch some.
func (r repository) pack(ctx context.Context, fresh gitrepo.Repository, revisions []string) error {
	if r.isPartial(ctx) {
		return gitcmd.CopyObjects(ctx, r.git, fresh.Git, revisions...)
	}
	if err := fresh.Append(gitcmd.AlternatesFile, gitcmd.AlternatesLine(r.pathOf(ctx, "objects"))); err != nil {
		return err
	}
	_, err := fresh.Git.RunWithInput(ctx, gitcmd.JoinLines(revisions),
		"pack-objects", "--quiet", "--revs", "--window=0", "--compression=1", "--delta-base-offset", ".git/objects/pack/pack")
	return errors.Join(err, os.Remove(filepath.Join(fresh.GitDir, gitcmd.AlternatesFile)))
}

// findCuts returns the commits that are taken without their parents. All that the remote lacks is taken, and a little before that.
func (r repository) findCuts(ctx context.Context, tips []string, order copyOrder) ([]string, error) {
	start := order.start.Commit
	if start == "" {
		return nil, nil
	}
	known := "^" + start
	if order.start.URL != "" && r.ask(ctx, "for-each-ref", "--count=1", "--contains", start, "refs/remotes") == "" {
		known = "" // A push has to bring the whole history.
	}
	revisions := gitcmd.JoinLines(append(slices.Clone(tips), known))
	unpushed, err := r.git.RunWithInput(ctx, revisions, "rev-list", "--parents", "--boundary", "--stdin")
	if err != nil {
		return nil, err
	}
	history := order.history
	if r.isPartial(ctx) {
		history = 0 // Older files would have to be fetched.
	}
	earlier, err := r.git.Run(ctx, "rev-list", "--parents", "--max-count="+strconv.Itoa(history+1), start)
	if err != nil {
		return nil, err
	}
	parents := map[string][]string{}
	for line := range strings.Lines(unpushed + "\n" + earlier) {
		if commits := strings.Fields(strings.TrimPrefix(line, "-")); len(commits) > 0 {
			parents[commits[0]] = commits[1:]
		}
	}
	isShallow := r.ask(ctx, "rev-parse", "--is-shallow-repository") == "true"
	var cuts []string
	for commit, own := range parents {
		lacksOne := slices.ContainsFunc(own, func(parent string) bool { return parents[parent] == nil })
		if lacksOne || isShallow && len(own) == 0 {
			cuts = append(cuts, commit)
		}
	}
	slices.Sort(cuts)
	return cuts, nil
}

func (r repository) isPartial(ctx context.Context) bool {
	return r.ask(ctx, "config", "--get-regexp", `^(remote\..*\.promisor|extensions\.partialclone)$`) != ""
}

// stagedObjects returns the contents in the index that HEAD does not have.
func (r repository) stagedObjects(ctx context.Context, index []gitrepo.Entry) ([]string, error) {
	committed := map[string]bool{}
	if head := r.resolve(ctx, "HEAD"); head != "" {
		entries, err := gitrepo.ReadTree(ctx, r.git, head)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			committed[entry.ID] = true
		}
	}
	var staged []string
	for _, entry := range index {
		if !committed[entry.ID] && entry.Mode != gitrepo.ModeSubmodule {
			staged = append(staged, entry.ID)
		}
	}
	return staged, nil
}
