package git

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/repo"
)

const gitmodulesFile = ".gitmodules"

// submodule is one that a commit declares. Its path is relative to that commit's tree.
type submodule struct{ name, path, address, commit string }

// submodulesOf lists a commit's submodules in the order of their paths.
func (m *mirror) submodulesOf(ctx context.Context, commit string) (modules []submodule, err error) {
	file, err := m.local.Run(ctx, "ls-tree", commit, "--", gitmodulesFile)
	if err != nil || !strings.HasPrefix(file, "100") { // the mode of a regular file
		return nil, err
	}
	declared, err := m.local.Run(ctx, "config", "--null", "--no-includes", "--blob", commit+":"+gitmodulesFile, "--list")
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	names := map[string]string{}
	for _, pair := range gitcmd.SplitAtNUL(declared) {
		key, value, _ := strings.Cut(pair, "\n")
		values[key] = value
		if strings.HasSuffix(key, ".path") {
			names[value] = strings.TrimSuffix(strings.TrimPrefix(key, "submodule."), ".path")
		}
	}
	folders, err := m.local.Run(ctx, "ls-tree", "-r", "-d", "-z", commit)
	for _, folder := range gitcmd.SplitAtNUL(folders) {
		about, path, _ := strings.Cut(folder, "\t")
		pointer, isSubmodule := strings.CutPrefix(about, "160000 commit ")
		if name := names[path]; name != "" && isSubmodule && filepath.IsLocal(path) {
			address := repo.WithoutUser(resolveRelative(m.address, values["submodule."+name+".url"]))
			modules = append(modules, submodule{name: name, path: path, address: address, commit: pointer})
		}
	}
	return modules, err
}

// resolveRelative reads "../lib.git" as git does: against the parent's own address.
func resolveRelative(parent, address string) string {
	if !strings.HasPrefix(address, "./") && !strings.HasPrefix(address, "../") {
		return address
	}
	base := strings.TrimRight(parent, "/") + "/"
	for {
		if rest, ok := strings.CutPrefix(address, "./"); ok {
			address = rest
		} else if rest, ok := strings.CutPrefix(address, "../"); ok && base != "" {
			address = rest
			base = base[:strings.LastIndexAny(base[:len(base)-1], "/:")+1]
		} else {
			return base + address
		}
	}
}
