package git

import (
	"context"
	"os"
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/services/worker/git/packs"
)

// initGitDir makes a .git like a plain clone's, but with no objects of its own and no reflog. It records in the part what
// a later move has to know.
func (b *builder) initGitDir(ctx context.Context, m *mirror, p *part, place Place) error {
	command := []string{"init", "--quiet"}
	if m.isSHA256 {
		command = append(command, "--object-format=sha256")
	}
	if _, err := m.local.In(place.Work).Run(ctx, command...); err != nil {
		return err
	}
	root, err := os.OpenRoot(place.Work)
	if err != nil {
		return err
	}
	defer root.Close()
	probed, err := root.ReadFile(configFile)
	if err != nil {
		return err
	}
	p.coreConfig = string(probed)
	p.originConfig = originConfig(p.head, m.filter())
	files := refFiles(p.head)
	files[configFile] = p.coreConfig + p.originConfig + b.remotes.identity(ctx, m).config()
	files[".git/"+gitcmd.AlternatesFile] = gitcmd.AlternatesLine(filepath.Dir(string(place.packs())))
	for name, content := range files {
		if err := gitcmd.ReplaceFile(root, name, content); err != nil {
			return err
		}
	}
	return nil
}

const (
	configFile = ".git/config"
	indexFile  = ".git/index"
)

func (p Place) packs() packs.Dir { return packs.In(filepath.Join(p.History, ".git")) }

// refFiles returns the files that hold a checkout's refs, by their paths in the work tree.
func refFiles(head Head) map[string]string {
	files := map[string]string{".git/packed-refs": head.Refs.AsClone(), ".git/HEAD": head.Commit + "\n"}
	if head.Branch != "" {
		files[".git/HEAD"] = "ref: refs/heads/" + head.Branch + "\n"
	}
	if head.Branch != "" && head.Commit != "" {
		files[".git/refs/heads/"+head.Branch] = head.Commit + "\n"
	}
	if head.DefaultBranch != "" && head.Commit != "" {
		files[".git/refs/remotes/origin/HEAD"] = "ref: refs/remotes/origin/" + head.DefaultBranch + "\n"
	}
	return files
}

// originConfig returns the part of a checkout's config that depends on its head.
func originConfig(head Head, filter string) string {
	var partial []string
	if filter != allBlobs {
		partial = []string{"promisor", "true", "partialclonefilter", filter}
	}
	text := gitcmd.OriginConfig(head.Address, partial...)
	if head.Branch != "" {
		text += gitcmd.UpstreamConfig(head.Branch, head.Branch)
	}
	return text
}
