// Package config reads and checks the settings. docs/settings.md describes each.
package config

import (
	"cmp"
	"log/slog"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// DefaultInstruction is added to every turn's system prompt unless SHIM_INSTRUCTION replaces it.
const DefaultInstruction = "You are being called by a program, and nobody can answer questions during this turn. " +
	"Do not ask for clarification or wait for confirmation. Act on reasonable assumptions, " +
	"finish the task, and list the assumptions that you made at the end of your answer."

// BuiltInAgents returns the names of the agents that have adapters of their own.
func BuiltInAgents() []string { return []string{"claude", "codex", "gemini"} }

// Settings are those of every command. Each uses the ones that concern it.
type Settings struct {
	Listen        string  `env:"SHIM_LISTEN"`
	MetricsListen string  `env:"SHIM_METRICS_LISTEN"`
	PublicURL     string  `env:"SHIM_PUBLIC_URL"`
	AllowedHosts  List    `env:"SHIM_ALLOWED_HOSTS"`
	Token         string  `env:"SHIM_TOKEN"`
	CallersFile   string  `env:"SHIM_CALLERS_FILE"`
	OIDCIssuer    string  `env:"SHIM_OIDC_ISSUER"`
	OIDCAudience  string  `env:"SHIM_OIDC_AUDIENCE"`
	OIDCClientID  string  `env:"SHIM_OIDC_CLIENT_ID"`
	OIDCClaim     string  `env:"SHIM_OIDC_CLAIM" envDefault:"groups"`
	OIDCScopes    List    `env:"SHIM_OIDC_SCOPES"`
	OIDCRegister  Switch  `env:"SHIM_OIDC_REGISTER" envDefault:"true"`
	TraceURL      string  `env:"SHIM_TRACE_URL"`
	URL           string  `env:"SHIM_URL"`
	EngineIdle    Seconds `env:"SHIM_ENGINE_IDLE_S" envDefault:"900"`

	DataDir         string `env:"SHIM_DATA_DIR"`
	StateFile       string `env:"SHIM_STATE_FILE"`
	NATSURL         string `env:"SHIM_NATS_URL"`
	NATSCredentials string `env:"SHIM_NATS_CREDS"`
	NATSCA          string `env:"SHIM_NATS_CA"`
	NATSReplicas    Count  `env:"SHIM_NATS_REPLICAS" envDefault:"1"`
	RedisURL        string `env:"SHIM_REDIS_URL"`
	RedisPassword   string `env:"SHIM_REDIS_PASSWORD"`
	NATSPassword    string `env:"SHIM_NATS_PASSWORD"`
	AcceptStoreID   string `env:"SHIM_ACCEPT_STORE_ID"`

	Agent          string         `env:"SHIM_AGENT"`
	Instruction    string         `env:"SHIM_INSTRUCTION"`
	Permission     job.Permission `env:"SHIM_PERMISSION"`
	Workdir        string         `env:"SHIM_WORKDIR"`
	WorkdirShared  Switch         `env:"SHIM_WORKDIR_SHARED"`
	Isolation      Isolation      `env:"SHIM_ISOLATION"`
	TrustedCallers Switch         `env:"SHIM_TRUSTED_CALLERS"`
	OneContext     Switch         `env:"SHIM_ONE_CONTEXT"`
	LandlockABI    *Number        `env:"SHIM_LANDLOCK_ABI"`
	PassEnv        List           `env:"SHIM_PASS_ENV"`
	ReadPaths      List           `env:"SHIM_READ_PATHS"`

	AllowedRepos  List   `env:"SHIM_ALLOWED_REPOS"`
	GitToken      string `env:"SHIM_GIT_TOKEN"`
	GitHelper     string `env:"SHIM_GIT_CREDENTIAL_HELPER"`
	GitSSHKey     string `env:"SHIM_GIT_SSH_KEY"`
	GitKnownHosts string `env:"SHIM_GIT_KNOWN_HOSTS"`
	BranchPrefix  string `env:"SHIM_BRANCH_PREFIX" envDefault:"agentshim/"`
	LeaveOut      List   `env:"SHIM_LEAVE_OUT" envDefault:"node_modules,.venv,venv,__pycache__,.tox,.mypy_cache,.pytest_cache,.ruff_cache,.gradle,.next,.terraform"`
	AgentsFile    string `env:"SHIM_AGENTS_FILE"`
	// Custom is what the agents file holds.
	Custom Custom `env:"-"`

	// The first three follow the machine when they are not set.
	MaxTurns Count   `env:"SHIM_MAX_TURNS"`
	MemoryMB Count   `env:"SHIM_MEMORY_MB"`
	Spares   *Number `env:"SHIM_SPARES"`
	DiskMB   Count   `env:"SHIM_DISK_MB" envDefault:"10240"`
	Idle     Seconds `env:"SHIM_IDLE_S" envDefault:"900"`

	Timeout    Seconds `env:"SHIM_TIMEOUT_S" envDefault:"600"`
	JobTimeout Seconds `env:"SHIM_JOB_TIMEOUT_S" envDefault:"3600"`
	RetryTime  Seconds `env:"SHIM_RETRY_S" envDefault:"45"`
	Drain      Seconds `env:"SHIM_DRAIN_S" envDefault:"20"`
	Lease      Seconds `env:"SHIM_LEASE_S" envDefault:"10"`
	Limits

	LogLevel  slog.Level `env:"SHIM_LOG_LEVEL"`
	LogFormat LogFormat  `env:"SHIM_LOG_FORMAT"`
	LogDir    string     `env:"SHIM_LOG_DIR"`
	LogText   LogText    `env:"SHIM_LOG_TEXT"`
	LogDays   Count      `env:"SHIM_LOG_DAYS" envDefault:"30"`

	// Env is the whole environment, with flags and secret files folded in.
	Env map[string]string
	// SecretFiles are the files that secrets were read from.
	SecretFiles []string
}

// Limits bound what a caller can ask for and what a CLI can send.
type Limits struct {
	MaxPromptChars  Count   `env:"SHIM_MAX_PROMPT_CHARS" envDefault:"1000000"`
	MaxBodyBytes    Count   `env:"SHIM_MAX_BODY_BYTES" envDefault:"16777216"`
	MaxIDChars      Count   `env:"SHIM_MAX_ID_CHARS" envDefault:"256"`
	MaxReplyBytes   Count   `env:"SHIM_MAX_REPLY_BYTES" envDefault:"1048576"`
	MaxAnswerBytes  Count   `env:"SHIM_MAX_ANSWER_BYTES" envDefault:"16777216"`
	MaxLineBytes    Count   `env:"SHIM_MAX_LINE_BYTES" envDefault:"33554432"`
	MaxRunning      Count   `env:"SHIM_MAX_RUNNING" envDefault:"8"`
	MaxRunningOwner Count   `env:"SHIM_MAX_RUNNING_OWNER" envDefault:"256"`
	MaxContextJobs  Count   `env:"SHIM_MAX_CONTEXT_JOBS" envDefault:"100"`
	MaxCallerJobs   Count   `env:"SHIM_MAX_CALLER_JOBS" envDefault:"1000"`
	MaxContexts     Count   `env:"SHIM_MAX_CONTEXTS" envDefault:"100000"`
	MaxWorkspaceMB  Count   `env:"SHIM_MAX_WORKSPACE_MB" envDefault:"1024"`
	MaxDiffMB       Count   `env:"SHIM_MAX_DIFF_MB" envDefault:"64"`
	MaxStoredMB     Count   `env:"SHIM_MAX_STORED_MB" envDefault:"20480"`
	KeepContexts    Seconds `env:"SHIM_KEEP_CONTEXTS_S"`
	MaxDepth        Count   `env:"SHIM_MAX_DEPTH" envDefault:"3"`
	QueueTime       Seconds `env:"SHIM_QUEUE_S" envDefault:"3600"`
	WorkerWait      Seconds `env:"SHIM_WORKER_WAIT_S" envDefault:"30"`
	KeepJobs        Seconds `env:"SHIM_KEEP_JOBS_S" envDefault:"604800"`
}

// AgentVariable returns the name of one of an agent's own settings, such as SHIM_CLAUDE_BIN.
func AgentVariable(agent, setting string) string {
	return "SHIM_" + strings.ToUpper(strings.ReplaceAll(agent, "-", "_")) + "_" + setting
}

// ForAgent returns the value of one of an agent's own settings.
func (s *Settings) ForAgent(agent, setting string) string {
	return s.Env[AgentVariable(agent, setting)]
}

// LongestTimeout is the most that a call may ask for.
func (s *Settings) LongestTimeout() time.Duration {
	return max(s.Timeout.Duration, s.JobTimeout.Duration)
}

// ModelOf names a job's model as far as it is known. The CLI's own choice shows only at the end.
func (s *Settings) ModelOf(j *job.Job) string {
	return cmp.Or(j.Result.Model, j.Request.Model, s.ForAgent(j.Conversation.Agent, "MODEL"), "default")
}
