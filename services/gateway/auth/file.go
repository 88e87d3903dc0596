package auth

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// entry is one caller in the callers file. docs/callers.md describes it.
type entry struct {
	Name        string         `yaml:"name"`
	Hashes      oneOrMore      `yaml:"token_sha256"`
	Group       string         `yaml:"group"`
	Agents      oneOrMore      `yaml:"agents"`
	Permission  job.Permission `yaml:"permission"`
	Repos       oneOrMore      `yaml:"repos"`
	Push        bool           `yaml:"push" blank:"ok"`
	PushTo      oneOrMore      `yaml:"push_to"`
	MaxRunning  *int64         `yaml:"max_running"`
	DailyTokens *int64         `yaml:"daily_tokens"`
	DailyUSD    *float64       `yaml:"daily_usd"`
	MonthlyUSD  *float64       `yaml:"monthly_usd"`
	Admin       bool           `yaml:"admin" blank:"ok"`
}

// oneOrMore is a list that may be written as a single value.
type oneOrMore []string

// UnmarshalYAML implements yaml.Unmarshaler.
func (o *oneOrMore) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*o = oneOrMore{node.Value}
		return nil
	}
	return node.Decode((*[]string)(o))
}

// callerSet holds all callers at one time. It does not change once it is loaded.
type callerSet struct {
	byToken map[digest]*service.Caller
	// groups are in the file's order. A person gets the rights of the first that they are in.
	groups []group
}

type group struct {
	name   string
	rights service.Caller
}

// member returns a person as a caller with the group's rights.
func (g group) member(id, name string) *service.Caller {
	caller := g.rights
	caller.ID = id
	caller.Name = name
	return &caller
}

// everyone is the name of the group that all people are in.
const everyone = "*"

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][\w.@-]{0,63}$`)

func loadCallers(settings *config.Settings) (*callerSet, error) {
	set := &callerSet{byToken: callersInSettings(settings)}
	defer set.markSharedAgents()
	if settings.CallersFile == "" {
		return set, nil
	}
	var file struct {
		Callers []entry `yaml:"callers" blank:"ok"`
	}
	addAll := func() error { return config.At("callers", set.addAll(file.Callers, settings)) }
	if err := config.ReadYAML(settings.CallersFile, &file, addAll); err != nil {
		return nil, fmt.Errorf("SHIM_CALLERS_FILE: %w", err)
	}
	// An editor empties a file just before it writes it, and that must not lock everyone out.
	if info, err := os.Stat(settings.CallersFile); err == nil && info.Size() == 0 {
		return nil, fmt.Errorf("SHIM_CALLERS_FILE: %s is empty: for no callers, write `callers: []`", settings.CallersFile)
	}
	return set, nil
}

func (s *callerSet) addAll(entries []entry, settings *config.Settings) error {
	names := map[string]bool{ownerName: true}
	for _, caller := range s.byToken {
		names[caller.Name] = true
	}
	for i, e := range entries {
		err := s.add(e, settings)
		if e.Group == "" {
			name := strings.ToLower(e.Name)
			if names[name] {
				err = errors.New("another caller has this name: to give one caller two tokens, make token_sha256 a list")
			}
			names[name] = true
		}
		if err != nil {
			return config.At(i, fmt.Errorf("caller %d (%s): %w", i+1, job.OneLine(cmp.Or(e.Name, e.Group), 64), err))
		}
	}
	return nil
}

func (s *callerSet) add(e entry, settings *config.Settings) error {
	caller, err := e.rights(settings)
	switch {
	case err != nil:
		return err
	case (len(e.Hashes) == 0) == (e.Group == ""):
		return errors.New("give either token_sha256 or group")
	case e.Group != "":
		return s.addGroup(group{name: e.Group, rights: *caller})
	case !namePattern.MatchString(e.Name):
		return errors.New("name must be up to 64 letters, digits and . _ @ -")
	}
	return config.At("token_sha256", s.addTokens(e.Hashes, caller))
}

// addGroup refuses an entry that nobody could reach, since its members would get another's rights.
func (s *callerSet) addGroup(added group) error {
	for _, earlier := range s.groups {
		if earlier.name == everyone || earlier.name == added.name {
			return fmt.Errorf("the group %q comes first, so this entry would never count: move it up, or remove it", earlier.name)
		}
	}
	s.groups = append(s.groups, added)
	return nil
}

func (s *callerSet) addTokens(hashes []string, caller *service.Caller) error {
	for _, text := range hashes {
		hash, err := hex.DecodeString(text)
		if err != nil || len(hash) != sha256.Size || digest(hash) == sha256.Sum256(nil) {
			return errors.New("token_sha256 must be the 64 hex digits that `agentshim token` prints, and not the token itself")
		}
		if other := s.byToken[digest(hash)]; other != nil && other != caller {
			return fmt.Errorf("%s has the same token: give each caller its own", other.Name)
		}
		s.byToken[digest(hash)] = caller
	}
	return nil
}

func (e entry) rights(settings *config.Settings) (*service.Caller, error) {
	slots, err := limitOr("max_running", e.MaxRunning, int64(settings.MaxRunning))
	if err != nil {
		return nil, err
	}
	dailyTokens, err := limitOr("daily_tokens", e.DailyTokens, 0)
	if err != nil {
		return nil, err
	}
	dailyUSD, dailyErr := dollarsOf("daily_usd", e.DailyUSD)
	monthlyUSD, monthlyErr := dollarsOf("monthly_usd", e.MonthlyUSD)
	if err := cmp.Or(dailyErr, monthlyErr); err != nil {
		return nil, err
	}
	if e.Repos != nil && len(e.Repos) == 0 {
		return nil, config.At("repos", errors.New("repos is empty: name some, or leave it out for those that need no credentials"))
	}
	if err := repo.CheckPrefixes("repos", e.Repos); err != nil {
		return nil, config.At("repos", err)
	}
	if err := e.checkPushTo(); err != nil {
		return nil, config.At("push_to", err)
	}
	agents, err := e.agents(settings.Agents())
	if err != nil {
		return nil, config.At("agents", err)
	}
	return &service.Caller{
		Name:        e.Name,
		ID:          service.CallerID(e.Name),
		Agents:      agents,
		Ceiling:     cmp.Or(e.Permission, job.Edit),
		Repos:       job.RepoAccess{Prefixes: e.Repos},
		Slots:       int(slots),
		DailyTokens: dailyTokens,
		Budget:      job.Budget{DailyUSD: dailyUSD, MonthlyUSD: monthlyUSD},
		Push:        e.Push,
		PushTo:      e.PushTo,
		Group:       e.Group,
		Admin:       e.Admin,
		Guest:       true,
	}, nil
}

func (e entry) checkPushTo() error {
	if len(e.PushTo) > 0 && !e.Push {
		return errors.New("push_to needs `push: true`")
	}
	for _, pattern := range e.PushTo {
		if pattern == "" || strings.HasPrefix(pattern, "refs/") || !doublestar.ValidatePattern(pattern) {
			return fmt.Errorf("push_to must have branch names or patterns such as feature/**, and %q is neither", job.OneLine(pattern, 64))
		}
	}
	return nil
}

// limitOr returns the limit that an entry gives under that key, or the fallback if it gives none.
func limitOr(key string, given *int64, fallback int64) (int64, error) {
	if given == nil {
		return fallback, nil
	}
	if *given < 1 {
		return 0, config.At(key, fmt.Errorf("%s must be 1 or more, or be left out", key))
	}
	return *given, nil
}

// dollarsOf returns the limit that an entry gives under that key, or 0 if it gives none.
func dollarsOf(key string, given *float64) (float64, error) {
	if given == nil {
		return 0, nil
	}
	return *given, config.At(key, job.CheckDollars(key, *given))
}

func (e entry) agents(known []string) ([]string, error) {
	if e.Agents == nil {
		return known, nil
	}
	if len(e.Agents) == 0 {
		return nil, errors.New("agents is empty: name some, or leave it out for all")
	}
	var agents []string
	for _, agent := range e.Agents {
		agent = strings.ToLower(agent)
		if !slices.Contains(known, agent) {
			return nil, fmt.Errorf("there is no agent %q: use some of %v", agent, known)
		}
		agents = append(agents, agent)
	}
	slices.Sort(agents)
	return slices.Compact(agents), nil
}
