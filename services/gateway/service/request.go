package service

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/schema"
)

const (
	maxPathBytes   = 4096
	maxVerifyChars = 4000
)

// A model's name never starts with "-", so no CLI can take it for an option.
var modelPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/@\[\]-]{0,127}$`)

var efforts = []string{"minimal", "low", "medium", "high", "xhigh"}

// DefaultPermission returns the permission of a job whose call names none, before the caller's ceiling is applied.
func DefaultPermission(settings *config.Settings, kind job.Kind) job.Permission {
	switch kind {
	case job.KindTurn:
		return cmp.Or(settings.Permission, job.Edit)
	case job.KindTask:
		return cmp.Or(settings.Permission, job.Read)
	default:
		return job.Read
	}
}

// newRequest checks the options, and returns the request that they make with their defaults filled in. It has no prompt yet.
func newRequest(conn Connection, kind job.Kind, options api.TurnOptions) (job.Request, error) {
	request := job.Request{
		Kind:       kind,
		ID:         options.RequestID,
		Client:     conn.Client,
		Model:      strings.TrimSpace(options.Model),
		Effort:     strings.ToLower(strings.TrimSpace(options.Effort)),
		Permission: permissionOf(conn, kind, options.Permission),
		Directory:  options.Directory,
		NotifyURL:  strings.TrimSpace(options.NotifyURL),
		Source:     job.Source{Repo: repo.WithoutUser(strings.TrimSpace(options.Repo)), Ref: strings.TrimSpace(options.Ref)},
	}
	if options.Interactive {
		request.Interactive = true
		request.Ceiling = conn.Caller.Ceiling
	}
	sources, sourcesErr := sourcesOf(options.Repos)
	request.Sources = sources
	wantsCopy := options.Isolate || options.IsolateEdits && (request.Permission != job.Read || request.Interactive)
	request.Isolate = wantsCopy && len(request.Repos()) == 0 // a clone is private already
	timeout, timeoutErr := timeoutOf(conn.Settings, request, options.TimeoutS)
	outputSchema, schemaErr := parseSchema(options.OutputSchema)
	onWorkerLost, onWorkerLostErr := parseOnWorkerLost(options.OnWorkerLost)
	fallback, fallbackErr := parseFallback(conn, options.Fallback)
	verify, verifyErr := verifyOf(options.Checks)
	request.Verify = verify
	var costErr error
	if options.MaxCostUSD != nil {
		request.MaxCostUSD = *options.MaxCostUSD
		costErr = job.CheckDollars("max_cost_usd", request.MaxCostUSD)
	}
	request.Fallback = fallback
	request.Timeout = timeout
	request.Schema = outputSchema
	request.OnWorkerLost = onWorkerLost
	return request, errors.Join(
		checkModel(request),
		checkDirectory(request.Directory),
		timeoutErr,
		schemaErr,
		onWorkerLostErr,
		fallbackErr,
		verifyErr,
		costErr,
		checkNotifyURL(conn, "notify_url", request.NotifyURL),
		limitsOf(options).Check(),
		checkID(conn.Settings, "request_id", request.ID),
		sourcesErr,
		checkSource(request),
	)
}

func limitsOf(options api.TurnOptions) Limits {
	return Limits{WaitS: options.WaitS, MaxChars: options.MaxChars, TimeoutS: options.TimeoutS}
}

// permissionOf lowers a default to the caller's ceiling, so that only a call that asks for more is refused.
func permissionOf(conn Connection, kind job.Kind, given job.Permission) job.Permission {
	if given != "" {
		return given
	}
	permission := DefaultPermission(conn.Settings, kind)
	if permission.Exceeds(conn.Caller.Ceiling) {
		return conn.Caller.Ceiling
	}
	return permission
}

// timeoutOf gives tasks, reviews and turns that clone a repository the longer of the two default timeouts.
func timeoutOf(settings *config.Settings, request job.Request, givenS *float64) (time.Duration, error) {
	longestS := settings.LongestTimeout().Seconds()
	switch {
	case givenS == nil && (request.Kind.IsOneShot() || len(request.Repos()) > 0):
		return settings.JobTimeout.Duration, nil
	case givenS == nil:
		return settings.Timeout.Duration, nil
	case *givenS <= 0 || *givenS > longestS:
		return 0, fmt.Errorf("timeout_s must be above 0 and at most %.0f (SHIM_JOB_TIMEOUT_S)", longestS)
	}
	return seconds(*givenS), nil
}

// parseSchema returns an output schema as compact JSON. It also takes a schema inside a JSON string.
func parseSchema(given json.RawMessage) (string, error) {
	if given == nil {
		return "", nil
	}
	text := string(given)
	_ = json.Unmarshal(given, &text) // an object is no string, and stays as it is
	if _, err := schema.Compile(text); err != nil {
		return "", fmt.Errorf("output_schema: %w", err)
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, []byte(text))
	return compact.String(), err
}

// parseOnWorkerLost leaves the default out, so that a call which names it is the same as one which does not.
func parseOnWorkerLost(given string) (job.OnWorkerLost, error) {
	choice, err := parseChoice("on_worker_lost", given, string(job.ContinueTurn), string(job.FailTurn))
	if choice == string(job.FailTurn) {
		return job.FailTurn, nil
	}
	return "", err
}

// parseFallback returns the agents' names, each of them once.
func parseFallback(conn Connection, given []string) ([]string, error) {
	var agents []string
	for _, each := range given {
		agent, err := conn.agentName(each)
		if err != nil {
			return nil, fmt.Errorf("fallback: %w", err)
		}
		if !slices.Contains(agents, agent) {
			agents = append(agents, agent)
		}
	}
	return agents, nil
}

func verifyOf(checks api.Checks) (job.Verify, error) {
	// A script that was saved on Windows would otherwise have a stray character at the end of each line.
	verify := job.Verify{Command: strings.TrimSpace(strings.ReplaceAll(checks.Verify, "\r\n", "\n"))}
	if rounds := checks.VerifyRounds; rounds != nil {
		if *rounds < 0 || *rounds > job.MaxVerifyRounds || *rounds != math.Trunc(*rounds) {
			return verify, fmt.Errorf("verify_rounds must be a whole number from 0 to %d", job.MaxVerifyRounds)
		}
		verify.Rounds = new(int(*rounds))
	}
	if strings.ContainsRune(verify.Command, 0) {
		return verify, errors.New("verify must be a shell command, with no NUL in it")
	}
	return verify, checkLength("verify", verify.Command, maxVerifyChars, "for any command")
}

func checkModel(request job.Request) error {
	if request.Model != "" && !modelPattern.MatchString(request.Model) {
		return errors.New("model must start with a letter or digit, and have at most 128 letters, digits and . _ : - / @ [ ]")
	}
	if request.Effort != "" && !slices.Contains(efforts, request.Effort) {
		return fmt.Errorf("reasoning_effort must be one of %s", strings.Join(efforts, ", "))
	}
	return nil
}

func checkDirectory(directory string) error {
	if len(directory) > maxPathBytes || strings.ContainsRune(directory, 0) {
		return fmt.Errorf("working_directory must be a path of at most %d bytes", maxPathBytes)
	}
	return nil
}

func sourcesOf(repos []api.Repo) ([]job.Source, error) {
	var sources []job.Source
	for _, entry := range repos {
		sources = append(sources, job.Source{Repo: entry.URL, Ref: entry.Ref, Path: entry.Path})
	}
	return repo.SideBySide(sources)
}

func checkSource(request job.Request) error {
	source := request.Source
	switch {
	case len(request.Sources) > 0 && source != job.Source{}:
		return errors.New("give repos or repo, not both: each entry of repos has its own url and ref")
	case len(request.Sources) > 0 && request.Directory != "":
		return errors.New("give repos or working_directory, not both")
	case source == job.Source{}:
		return nil
	case source.Repo == "":
		return errors.New("ref needs repo")
	case request.Directory != "":
		return errors.New("give repo or working_directory, not both")
	}
	if _, err := repo.Parse(source.Repo); err != nil {
		return fmt.Errorf("repo: %w", err)
	}
	return repo.CheckRef("ref", source.Ref)
}
