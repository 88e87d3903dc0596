package git

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git/packs"
)

// initGitDir makes a .git like a plain clone's, but with no objects of its own and no reflog. It records in the part what
// a later move has to know.
func (b *builder) initGitDir(ctx context.Context, m *mirror, p *part, place Place) error {
	command := []string{"init", "--quiet"}
	if m.isSHA256 {
		command = append(command, "--object-format=sha256")
	}
	if _, err := m.local.in(place.Work).run(ctx, command...); err != nil {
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
	files[".git/"+alternatesFile] = alternatesLine(filepath.Dir(string(place.packs())))
	for name, content := range files {
		if err := replaceFile(root, name, content); err != nil {
			return err
		}
	}
	return nil
}

// alternatesLine names a folder of objects by its absolute path and without quotes, since git-lfs reads no other form.
func alternatesLine(objects string) string { return filepath.ToSlash(objects) + "\n" }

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
	settings := []string{"url", head.Address, "fetch", "+refs/heads/*:refs/remotes/origin/*"}
	if filter != allBlobs {
		settings = append(settings, "promisor", "true", "partialclonefilter", filter)
	}
	text := configSection("remote", "origin", settings...)
	if head.Branch != "" {
		text += configSection("branch", head.Branch, "remote", "origin", "merge", "refs/heads/"+head.Branch)
	}
	return text
}

// configSection returns a section of a config file as git writes it. Each key is followed by its value.
func configSection(section, name string, keysAndValues ...string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	text := "[" + section + "]\n"
	if name != "" {
		text = "[" + section + ` "` + escape(name) + `"]` + "\n"
	}
	for pair := range slices.Chunk(keysAndValues, 2) {
		value := escape(pair[1])
		if strings.ContainsAny(value, "#;\t\r") || value != strings.TrimSpace(value) {
			value = `"` + value + `"`
		}
		text += "\t" + pair[0] + " = " + value + "\n"
	}
	return text
}

// replaceFile puts a new file in place, so that it never writes through a link.
func replaceFile(root *os.Root, name, content string) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	written := path.Join(path.Dir(name), job.NewToken())
	if err := root.WriteFile(written, []byte(content), 0o644); err != nil {
		return errors.Join(err, root.Remove(written))
	}
	return root.Rename(written, name)
}
