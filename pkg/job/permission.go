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

// rank returns -1 for a string that is no permission.
func (p Permission) rank() int { return slices.Index([]Permission{Read, Edit, Full}, p) }

// UnmarshalText accepts a permission's name in any letter case. Empty text leaves the choice to a default.
func (p *Permission) UnmarshalText(text []byte) error {
	*p = Permission(strings.ToLower(strings.TrimSpace(string(text))))
	if *p != "" && p.rank() < 0 {
		return fmt.Errorf("%q is not a permission: use read, edit or full", CutChars(string(text), 40))
	}
	return nil
}

// TurnVariable is set in the environment of all that an agent runs. If the agent calls the local engine,
// the variable limits that call to the agent's own permission, and limits how deeply such calls can nest.
const TurnVariable = "AGENTSHIM_TURN"

// EncodeTurn returns the value of TurnVariable for a turn with that permission. The outermost turn has depth 1.
func EncodeTurn(permission Permission, depth int) string {
	return fmt.Sprintf("%s %d", permission, depth)
}

// DecodeTurn reads the value of TurnVariable. An empty value means a call from outside any turn, which has no ceiling.
func DecodeTurn(value string) (ceiling Permission, depth int, err error) {
	if value == "" {
		return Full, 0, nil
	}
	_, err = fmt.Sscanf(value, "%s %d", &ceiling, &depth)
	if err != nil || ceiling.rank() < 0 || depth < 1 {
		return "", 0, fmt.Errorf("%s is not as agentshim set it", TurnVariable)
	}
	return ceiling, depth, nil
}
