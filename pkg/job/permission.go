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

// TurnVariable is in the environment of all that an agent runs. Through it, a call that the agent
// makes to the local engine gets no more than the agent's own permission, and a limit to its depth.
const TurnVariable = "AGENTSHIM_TURN"

// EncodeTurn returns the value of TurnVariable.
func EncodeTurn(permission Permission, depth int) string {
	return fmt.Sprintf("%s %d", permission, depth)
}

// DecodeTurn undoes EncodeTurn. No value means a call from outside any turn.
func DecodeTurn(value string) (ceiling Permission, depth int, err error) {
	if value == "" {
		return Full, 0, nil
	}
	if _, err := fmt.Sscanf(value, "%s %d", &ceiling, &depth); err != nil || ceiling.rank() < 0 || depth < 1 {
		return "", 0, fmt.Errorf("%s is not as agentshim set it", TurnVariable)
	}
	return ceiling, depth, nil
}
