package snapshot

import (
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/agentshim/agentshim/pkg/disk"
)

// packer reads changed files from a folder into a pack. It leaves out the bytes that the chain has already.
type packer struct {
	root *os.Root
	// stamps describe the folder as it was scanned, and before describes it as the chain has it.
	stamps map[string]stamp
	before baseline
	// logs is Tree.Logs.
	logs bool
	pack *packWriter
}

// add adds one path to the pack, and returns the stamp for the next scan to compare it with.
func (p packer) add(name string) (stamp, error) {
	now := p.stamps[name]
	e := entry{Path: name, Mode: now.mode, ModTime: now.modTime}
	err := p.withAccessTo(path.Dir(name), func() error {
		switch now.mode.Type() {
		case fs.ModeDir:
			p.pack.add(e)
			return nil
		case fs.ModeSymlink:
			return p.addLink(e)
		default:
			return withFile(p.root, name, now.mode, func(file *os.File) error {
				if p.logs {
					now = now.withTail(file)
				}
				return p.addFile(e, file)
			})
		}
	})
	return now, err
}

func (p packer) addLink(e entry) error {
	target, err := p.root.Readlink(e.Path)
	if err != nil {
		return err
	}
	e.Link = target
	p.pack.add(e)
	return nil
}

func (p packer) addFile(e entry, file *os.File) error {
	stored := p.storedPrefix(e.Path, file)
	e.Appends = stored > 0
	return p.pack.addWithContent(e, io.NewSectionReader(file, stored, p.stamps[e.Path].size-stored))
}

// storedPrefix returns how many of a file's first bytes the chain has already.
func (p packer) storedPrefix(name string, file *os.File) int64 {
	stored := p.before.manifest[name]
	if stored == nil || !stored.Mode.IsRegular() {
		return 0
	}
	now := p.stamps[name]
	if p.logs && p.before.stamps[name].hasGrownInto(now, file) {
		return stored.Size()
	}
	// Only the mode or the time may have changed.
	if stored.Size() == now.size && stored.isPrefixOf(file) {
		return stored.Size()
	}
	return 0
}

// withAccessTo calls use while dir and each folder above it can be entered.
func (p packer) withAccessTo(dir string, use func() error) error {
	if dir == "." {
		return use()
	}
	return p.withAccessTo(path.Dir(dir), func() error {
		return disk.WithAccess(p.root, dir, p.stamps[dir].mode, 0o500, use)
	})
}
