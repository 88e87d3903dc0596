package incoming

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/internal/native/gitrepo"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// maxRepositories bounds the repositories that are renewed. Any further one arrives as plain files.
const maxRepositories = 1000

// These are all that is taken from a .git of the agent's. None of them can name a command.
var (
	historyFolders = []string{"objects", "refs", "reftable", "logs", "lfs/objects"}
	historyFiles   = []string{
		"HEAD", "packed-refs", "shallow", "info/exclude",
		"ORIG_HEAD", "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD",
	}
)

// repositories has the workspace's repositories that git can read, by the paths of their work trees.
type repositories map[string]gitrepo.Repository

// renewer gives the workspace a fresh .git wherever the agent had one.
type renewer struct {
	git    gitcmd.Runner
	root   *os.Root
	files  unpacked
	starts []api.Start
	notes  *notes
}

func renewRepositories(
	ctx context.Context, git gitcmd.Runner, root *os.Root, files unpacked, starts []api.Start, notes *notes,
) (repositories, error) {
	r := renewer{git: git, root: root, files: files, starts: starts, notes: notes}
	renewed := repositories{}
	for _, name := range files.in(agentsGitDir) {
		if outermost, _ := cutAfterGit(name); outermost != name {
			continue
		}
		workTree := path.Dir(name)
		old := r.findGitDir(name)
		if old == "" || len(renewed) == maxRepositories {
			notes.addf("%q is left out, so that folder has only its files. A linked worktree's branch is in its main repository.", name)
			continue
		}
		fresh, err := r.renew(ctx, workTree, old)
		if err != nil {
			return nil, err
		}
		if err := r.renewIndex(ctx, fresh, workTree, old); err != nil {
			notes.addf("git cannot read the repository in %q as the agent left it: %v.", workTree, err)
			continue
		}
		renewed[workTree] = fresh
	}
	return renewed, nil
}

// findGitDir returns the folder that a .git of the agent's stands for, or "". A submodule's may be a file that names the folder.
func (r renewer) findGitDir(name string) string {
	gitDir := path.Join(agentsGitDir, name)
	if path.Base(name) != ".git" {
		return ""
	}
	if r.files.isFile(gitDir) {
		const maxPointerBytes = 8 << 10
		pointer, _ := agent.ReadRegular(r.root, gitDir, maxPointerBytes) // What cannot be read names no folder.
		target := strings.TrimPrefix(strings.TrimSpace(string(pointer)), "gitdir: ")
		gitDir = path.Join(path.Dir(gitDir), target)
		if !strings.HasPrefix(gitDir, agentsGitDir+"/") || !strings.Contains(gitDir, "/.git/modules/") {
			return ""
		}
	}
	if !r.files.isFile(path.Join(gitDir, "HEAD")) {
		return ""
	}
	return gitDir
}

// renew makes a repository with the history of the one in old.
func (r renewer) renew(ctx context.Context, workTree, old string) (gitrepo.Repository, error) {
	settings := r.readConfig(ctx, old)
	var options []string
	if settings["extensions.objectformat"] == "sha256" {
		options = append(options, "--object-format=sha256")
	}
	if settings["extensions.refstorage"] == "reftable" {
		options = append(options, "--ref-format=reftable")
	}
	fresh, err := gitrepo.Init(ctx, r.git, filepath.Join(r.root.Name(), WorkspaceDir, workTree), options...)
	if err != nil {
		return fresh, err
	}
	gitDir := path.Join(WorkspaceDir, workTree, ".git")
	if err := r.takeHistory(old, gitDir); err != nil {
		return fresh, err
	}
	r.noteLeftBehind(workTree, old)
	return fresh, fresh.Append("config", r.freshConfig(workTree, settings))
}

// readConfig returns the settings of a config file, without any file that it includes. Reading them runs nothing.
func (r renewer) readConfig(ctx context.Context, gitDir string) map[string]string {
	file := filepath.Join(r.root.Name(), gitDir, "config")
	noRepository := r.git.In(r.root.Name()).WithEnv(map[string]string{"GIT_DIR": os.DevNull})
	listed, _ := noRepository.Run(ctx, "config", "--file", file, "--no-includes", "--list", "-z") // A broken one has no settings.
	settings := map[string]string{}
	for _, setting := range gitcmd.SplitAtNUL(listed) {
		key, value, _ := strings.Cut(setting, "\n")
		settings[key] = value
	}
	return settings
}

func (r renewer) takeHistory(old, gitDir string) error {
	for _, name := range slices.Concat(historyFolders, historyFiles) {
		from := path.Join(old, name)
		info, err := r.root.Lstat(from)
		if err != nil || info.IsDir() != slices.Contains(historyFolders, name) {
			continue
		}
		to := path.Join(gitDir, name)
		if err := errors.Join(r.root.RemoveAll(to), move(r.root, from, to)); err != nil {
			return err
		}
	}
	// The first names other folders to read objects from, and a cache of what commits hold, which git does not check.
	return errors.Join(r.root.RemoveAll(path.Join(gitDir, "objects/info")), r.root.Mkdir(path.Join(gitDir, "hooks"), fs.ModePerm))
}

// noteLeftBehind tells the user of what they may miss in a fresh .git.
func (r renewer) noteLeftBehind(workTree, old string) {
	entries, _ := fs.ReadDir(r.root.FS(), path.Join(old, "hooks")) // Most repositories have none.
	var hooks []string
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".sample") {
			hooks = append(hooks, entry.Name())
		}
	}
	if len(hooks) > 0 {
		r.notes.addf("The git hooks %s of %q are left out.", gitcmd.SomeOf(hooks), workTree)
	}
	for _, name := range []string{"rebase-merge", "rebase-apply", "sequencer"} {
		if r.files[path.Join(old, name)].IsDir() {
			r.notes.addf("The remaining steps of a rebase or cherry-pick in %q are left out, since they can run commands.", workTree)
		}
	}
}

// freshConfig returns what a clone has beyond `git init`. Only an address and the names of branches come from the agent's settings.
func (r renewer) freshConfig(workTree string, settings map[string]string) string {
	// A replacement would let git show other commits than it pushes.
	config := gitcmd.ConfigSection("core", "", "useReplaceRefs", "false")
	if r.files.isFile(path.Join(WorkspaceDir, workTree, ".gitmodules")) {
		config += gitrepo.SubmoduleConfig
	}
	origin := r.originOf(workTree, settings["remote.origin.url"])
	if origin == "" {
		return config
	}
	config += gitcmd.OriginConfig(origin)
	var upstreams []string
	for key, value := range settings {
		branch, isBranch := strings.CutPrefix(key, "branch.")
		branch, isMerge := strings.CutSuffix(branch, ".merge")
		upstream, isHead := strings.CutPrefix(value, "refs/heads/")
		isValid := branch != "" && upstream != "" && repo.CheckRef("", branch) == nil && repo.CheckRef("", upstream) == nil
		if isBranch && isMerge && isHead && isValid && settings["branch."+branch+".remote"] == "origin" {
			upstreams = append(upstreams, gitcmd.UpstreamConfig(branch, upstream))
		}
	}
	slices.Sort(upstreams)
	return config + strings.Join(upstreams, "")
}

// originOf returns the address that the conversation began with. Failing that, it returns the agent's, and tells the user.
func (r renewer) originOf(workTree, agents string) string {
	for _, start := range r.starts {
		if path.Clean(start.Path) == workTree && start.URL != "" {
			return start.URL
		}
	}
	address := repo.WithoutCredentials(agents)
	if address != "" {
		r.notes.addf("The origin of %q is %q, as the agent left it.", workTree, address)
	}
	return address
}

// renewIndex stages what the agent had staged. A forged index could hide changes, or have a checkout write outside the work tree.
func (r renewer) renewIndex(ctx context.Context, fresh gitrepo.Repository, workTree, old string) error {
	entries, err := gitrepo.ReadIndex(ctx, fresh.Git.WithIndex(filepath.Join(r.root.Name(), old, "index")))
	if err != nil { // It is damaged, or split into several files.
		_, err = fresh.Git.Run(ctx, "read-tree", "HEAD")
		return err
	}
	if err := gitrepo.WriteIndex(ctx, fresh.Git, entries); err != nil {
		return err
	}
	var outsideSparseCheckout []string
	for _, entry := range entries {
		if _, exists := r.files[path.Join(WorkspaceDir, workTree, entry.Path)]; entry.Hidden && !exists {
			outsideSparseCheckout = append(outsideSparseCheckout, entry.Path)
		}
	}
	skipWorktree(ctx, fresh, outsideSparseCheckout)
	return nil
}

// hide keeps git from seeing that the withheld files differ from the agent's commits.
// Otherwise `git commit -a` would undo the agent's change, and `git restore .` would put it in place.
func (all repositories) hide(ctx context.Context, withheld []Withheld) {
	byWorkTree := map[string][]string{}
	for _, file := range withheld {
		workTree := path.Dir(file.Path)
		for all[workTree].GitDir == "" && workTree != "." {
			workTree = path.Dir(workTree)
		}
		byWorkTree[workTree] = append(byWorkTree[workTree], strings.TrimPrefix(file.Path, workTree+"/"))
	}
	for workTree, paths := range byWorkTree {
		if repository, ok := all[workTree]; ok {
			skipWorktree(ctx, repository, paths)
		}
	}
}

// skipWorktree has git leave those of the paths alone that it tracks. If that fails, they only show as changed.
func skipWorktree(ctx context.Context, repository gitrepo.Repository, paths []string) {
	if len(paths) == 0 {
		return
	}
	slices.Sort(paths)
	entries, _ := gitrepo.ReadIndex(ctx, repository.Git)
	var tracked []string
	for _, entry := range entries {
		if _, isNamed := slices.BinarySearch(paths, entry.Path); isNamed && entry.Stage == "0" {
			tracked = append(tracked, entry.Path)
		}
	}
	_, _ = repository.Git.RunWithInput(ctx, gitcmd.JoinWithNUL(tracked), "update-index", "-z", "--skip-worktree", "--stdin")
}
