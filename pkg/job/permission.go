package job

import (
	"fmt"
	"slices"
	"strings"
)

// Permission is what an agent may do during one turn; docs/isolation.md spells each out.
type Permission string

// The permissions, from least to most.
const (
	Read Permission = "read"
	Edit Permission = "edit"
	Full Permission = "full"
)

// Exceeds reports whether p allows more than other.
func (p Permission) Exceeds(other Permission) bool { return p.rank() > other.rank() }

func (p Permission) rank() int { return slices.Index([]Permission{Read, Edit, Full}, p) }

// UnmarshalText accepts a permission's name in any letter case, or nothing.
func (p *Permission) UnmarshalText(text []byte) error {
	*p = Permission(strings.ToLower(strings.TrimSpace(string(text))))
	if *p != "" && p.rank() < 0 {
		return fmt.Errorf("%q is not a permission: use read, edit or full", CutChars(string(text), 40))
	}
	return nil
}
