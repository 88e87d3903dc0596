package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/services/worker/agent/guidance"
)

// maxSkillBytes bounds one of the operator's skills, which is copied for each CLI that starts.
const maxSkillBytes = 50 << 20

// CheckSkills fails if one of the operator's folders holds no skill.
func CheckSkills(folders []string) error {
	for _, folder := range folders {
		if len(guidance.Source{}.Skills(folder)) == 0 {
			return fmt.Errorf("SHIM_AGENTS_FILE names %s under skills, but there is no %s in it or one folder below it: correct the path",
				folder, guidance.SkillFile)
		}
	}
	return nil
}

// SkillWriter fills a folder of skills in a launch's Home.
type SkillWriter struct {
	Launch Launch
	// Folder is relative to Home, and has slashes.
	Folder string
	// Render returns what a skill's file is to hold.
	Render func(guidance.Definition) string
}

// Write replaces all that the folder holds by the skills and the operator's, and reports whether there are any.
// Of several with the same name, the first counts. The operator's come last.
func (w SkillWriter) Write(skills []guidance.Definition) (bool, error) {
	if err := w.Launch.Remove(w.Folder); err != nil {
		return false, err
	}
	var names []string
	write := func(skill guidance.Definition, addResources func(folder string, skill guidance.Definition) error) error {
		name := filepath.Base(skill.Folder())
		if slices.Contains(names, name) {
			return nil
		}
		names = append(names, name)
		folder := path.Join(w.Folder, name)
		if err := addResources(folder, skill); err != nil {
			return fmt.Errorf("the skill in %s: %w", skill.Folder(), err)
		}
		return w.Launch.WriteFile(path.Join(folder, guidance.SkillFile), []byte(w.Render(skill)))
	}
	errs := []error{CheckSkills(w.Launch.Skills)}
	for _, skill := range skills {
		errs = append(errs, write(skill, w.link))
	}
	for _, folder := range w.Launch.Skills {
		for _, skill := range (guidance.Source{}).Skills(folder) {
			errs = append(errs, write(skill, w.copy))
		}
	}
	return len(names) > 0, errors.Join(errs...)
}

// link leaves a skill's scripts where they are, since they may look for other files from there.
func (w SkillWriter) link(folder string, skill guidance.Definition) error {
	if runtime.GOOS == "windows" { // A link to a folder needs a privilege there.
		return nil
	}
	for _, resource := range skill.Resources() {
		if err := w.Launch.Link(path.Join(folder, filepath.Base(resource)), resource); err != nil {
			return err
		}
	}
	return nil
}

// copy is for the operator's skills, which lie where a confined agent cannot read. It follows links, of which a ConfigMap consists.
func (w SkillWriter) copy(folder string, skill guidance.Definition) error {
	home, err := os.OpenRoot(w.Launch.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	room := int64(maxSkillBytes)
	var copyEntry func(from, to string) error
	copyEntry = func(from, to string) error {
		info, err := os.Stat(from)
		if err != nil {
			return err
		}
		const entryBytes = 4 << 10 // This also ends a loop of links.
		if room -= max(info.Size(), entryBytes); room < 0 {
			return fmt.Errorf("it has over %d MiB: move its large files elsewhere", maxSkillBytes>>20)
		}
		if info.Mode().IsRegular() {
			content, err := os.ReadFile(from)
			return errors.Join(err, home.WriteFile(to, content, 0o600|info.Mode()&fs.ModePerm))
		}
		entries, err := os.ReadDir(from)
		err = errors.Join(err, disk.MakeFolder(home, to))
		for _, entry := range entries {
			if err == nil && entry.Name() != ".git" && !strings.HasPrefix(entry.Name(), "..") {
				err = copyEntry(filepath.Join(from, entry.Name()), path.Join(to, entry.Name()))
			}
		}
		return err
	}
	return copyEntry(skill.Folder(), folder)
}
