// Package config reads and checks the settings, which are environment variables. docs/settings.md is their reference.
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

// defaultLeaveOut lists the folders of dependencies and caches that common tools can make again.
var defaultLeaveOut = List{
	"node_modules", ".venv", "venv", "__pycache__", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".gradle", ".next", ".terraform",
}

// BuiltInAgents returns the names of the agents that have adapters of their own.
func BuiltInAgents() []string { return []string{"claude", "codex", "gemini"} }

// Settings are the settings of all commands. Each command uses those that concern it.
type Settings struct {
	// Listen is the HTTP address. A worker serves only its probes there, and none if it is empty.
	Listen string `env:"SHIM_LISTEN"`
	// MetricsListen is the address of the Prometheus metrics. They are off if it is empty.
	MetricsListen string `env:"SHIM_METRICS_LISTEN"`
	// PublicURL is the gateway's address as agent cards give it. If it is empty, it is taken from each request.
	PublicURL string `env:"SHIM_PUBLIC_URL"`
	// AllowedHosts are the accepted Host headers. If it is empty, a gateway on loopback accepts only loopback names and
	// PublicURL's host, and any other gateway accepts all.
	AllowedHosts List `env:"SHIM_ALLOWED_HOSTS"`
	// Token is the owner's token on a gateway, and the token to send on a client.
	Token string `env:"SHIM_TOKEN"`
	// CallersFile lists more callers, as docs/callers.md describes.
	CallersFile string `env:"SHIM_CALLERS_FILE"`

	// OIDCIssuer is the URL of the identity provider whose access tokens are accepted.
	OIDCIssuer string `env:"SHIM_OIDC_ISSUER"`
	// OIDCAudience is the "aud" claim that those tokens must have.
	OIDCAudience string `env:"SHIM_OIDC_AUDIENCE"`
	// OIDCClientID is a public client of the provider, with which MCP clients, `login` and the console sign in.
	OIDCClientID string `env:"SHIM_OIDC_CLIENT_ID"`
	// OIDCClaim is the claim that holds a person's groups. A dot in it reaches into a nested claim.
	OIDCClaim string `env:"SHIM_OIDC_CLAIM" envDefault:"groups"`
	// OIDCScopes are the scopes that clients ask for. If it is empty, they ask for the usual ones that the provider offers.
	OIDCScopes List `env:"SHIM_OIDC_SCOPES"`
	// OIDCAuthServer is where MCP clients sign in, if that is not OIDCIssuer. It has no say in which tokens are accepted.
	OIDCAuthServer string `env:"SHIM_OIDC_AUTH_SERVER"`
	// OIDCRegister makes the gateway pose as the authorization server, to give OIDCClientID to every MCP client that registers.
	OIDCRegister Switch `env:"SHIM_OIDC_REGISTER"`

	// URL is the gateway that the client commands call. If it is empty, they call the local engine.
	URL string `env:"SHIM_URL"`
	// EngineIdle is how long the local engine stays with no call and no job. If it is too low, calls often wait for an engine
	// and its CLIs to start. If it is too high, an unused engine keeps its memory.
	EngineIdle Seconds `env:"SHIM_ENGINE_IDLE_S" envDefault:"900"`

	// DataDir holds the embedded state, the workspaces and the CLIs' homes.
	DataDir string `env:"SHIM_DATA_DIR"`
	// StateFile moves the embedded store out of DataDir. Use StoreFile for its real path.
	StateFile string `env:"SHIM_STATE_FILE"`
	// NATSURL lists the NATS servers, separated by commas. If it is empty, NATS is embedded.
	NATSURL string `env:"SHIM_NATS_URL"`
	// NATSPassword is given apart from the URL. Load puts it into NATSURL.
	NATSPassword string `env:"SHIM_NATS_PASSWORD"`
	// NATSCredentials is the path of a NATS credentials file.
	NATSCredentials string `env:"SHIM_NATS_CREDS"`
	// NATSCA is the path of the CA that signed the NATS servers' certificates.
	NATSCA string `env:"SHIM_NATS_CA"`
	// NATSReplicas is the number of copies of each stream that is created. With one, losing a server loses its data.
	// With more than there are servers, the streams cannot be created.
	NATSReplicas Count `env:"SHIM_NATS_REPLICAS" envDefault:"1"`
	// RedisURL is the store's address. If it is empty, the store is embedded.
	RedisURL string `env:"SHIM_REDIS_URL"`
	// RedisPassword is given apart from the URL. Load puts it into RedisURL.
	RedisPassword string `env:"SHIM_REDIS_PASSWORD"`
	// BlobURL is the bucket that transcripts and workspaces are stored in. If it is empty, they are stored in NATS.
	BlobURL string `env:"SHIM_BLOB_URL"`
	// BlobFallbackURL is a bucket that is read but not written to, as during a move away from it.
	BlobFallbackURL string `env:"SHIM_BLOB_FALLBACK_URL"`
	// Bucket and FallbackBucket are what those two URLs name, with their keys. Each is nil if its URL is empty.
	Bucket         *Bucket `env:"-"`
	FallbackBucket *Bucket `env:"-"`
	// AcceptStoreID lets a process start although Redis, NATS or a bucket was wiped. The error at start gives the value.
	AcceptStoreID string `env:"SHIM_ACCEPT_STORE_ID"`

	// Agent is the agent that `worker` serves.
	Agent string `env:"SHIM_AGENT"`
	// AgentsFile is the path of the file that docs/agents.md describes, and Custom is its content.
	AgentsFile string `env:"SHIM_AGENTS_FILE"`
	Custom     Custom `env:"-"`
	// Instruction is added to every turn's system prompt.
	Instruction string `env:"SHIM_INSTRUCTION"`
	// Permission is that of a call that names none. If it is empty, each tool has its own default.
	Permission job.Permission `env:"SHIM_PERMISSION"`
	// Workdir is the folder that agents work in. If it is empty, each conversation gets a private workspace.
	Workdir string `env:"SHIM_WORKDIR"`
	// WorkdirShared says that all workers see the same Workdir, so that a conversation in it may move between them.
	WorkdirShared Switch `env:"SHIM_WORKDIR_SHARED"`
	// Isolation is what keeps an agent within its permission. Each command that runs agents supplies a default.
	Isolation Isolation `env:"SHIM_ISOLATION"`
	// TrustedCallers allows IsolateContext on a kernel that cannot keep conversations wholly apart.
	TrustedCallers Switch `env:"SHIM_TRUSTED_CALLERS"`
	// OneConversation allows it there too, by keeping only one conversation alive on a worker.
	OneConversation Switch `env:"SHIM_ONE_CONTEXT"`
	// SandboxSocket names the abstract Unix socket of a sandbox container. If it is set, agents run there, one conversation at a time.
	SandboxSocket string `env:"SHIM_SANDBOX_SOCKET"`
	// ChartValues is where the Helm chart keeps this worker's values, such as workers.claude. Errors then name those values.
	ChartValues string `env:"SHIM_CHART_VALUES"`
	// LandlockABI is the latest version of Landlock to use, for trying out an older kernel. If it is nil, the kernel's is used.
	LandlockABI *Number `env:"SHIM_LANDLOCK_ABI"`
	// PassEnv names more variables that agents get. A name that ends in "*" is a prefix.
	PassEnv List `env:"SHIM_PASS_ENV"`
	// ReadPaths are more paths that agents may read. Under IsolateUser, they are the credentials that commands are to see.
	ReadPaths List `env:"SHIM_READ_PATHS"`
	// WritePaths are more paths that an agent may write under IsolateUser, with the permission edit.
	WritePaths List `env:"SHIM_WRITE_PATHS"`
	// NetworkAllow is what such an agent's commands may reach besides the package registries.
	NetworkAllow NetworkAllow `env:"SHIM_NETWORK_ALLOW"`
	// CommandSandbox says whose sandbox runs commands under IsolateUser. If it is empty, ours does wherever it works.
	CommandSandbox CommandSandbox `env:"SHIM_COMMAND_SANDBOX"`
	// UserMCP names the user's own MCP servers that an agent gets under IsolateUser.
	UserMCP List `env:"SHIM_USER_MCP"`

	// AllowedRepos are the URL prefixes of the repositories that may be cloned, and the only ones that get our credentials.
	// If it is empty, any public https repository may be cloned anonymously.
	AllowedRepos List `env:"SHIM_ALLOWED_REPOS"`
	// GitToken is TOKEN or USER:TOKEN, for http and https.
	GitToken string `env:"SHIM_GIT_TOKEN"`
	// GitHelper is a value for git's credential.helper.
	GitHelper string `env:"SHIM_GIT_CREDENTIAL_HELPER"`
	// GitSSHKey is a private key, and GitKnownHosts holds the hosts' keys. Both are contents, not paths.
	GitSSHKey     string `env:"SHIM_GIT_SSH_KEY"`
	GitKnownHosts string `env:"SHIM_GIT_KNOWN_HOSTS"`
	// BranchPrefix is what the name of each pushed branch starts with.
	BranchPrefix string `env:"SHIM_BRANCH_PREFIX" envDefault:"agentshim/"`
	// Forges are entries like gitlab=https://git.example.com, for the hosts whose kind of forge is not known.
	Forges List `env:"SHIM_FORGES"`
	// ForgeToken is for the forges' APIs, if GitToken is not.
	ForgeToken string `env:"SHIM_FORGE_TOKEN"`
	// GitHubAppID and GitHubAppKey, which is a private key in PEM, take the place of both tokens on GitHub.
	GitHubAppID  Number `env:"SHIM_GITHUB_APP_ID"`
	GitHubAppKey string `env:"SHIM_GITHUB_APP_KEY"`
	// FollowRounds is how many turns a followed pull request may start between two messages of its caller.
	FollowRounds Count `env:"SHIM_FOLLOW_ROUNDS" envDefault:"3"`
	// FollowInterval is how often it is looked at while it is busy. If it is too low, the forge's rate limit is used up.
	// If it is too high, reviewers wait.
	FollowInterval Seconds `env:"SHIM_FOLLOW_S" envDefault:"60"`

	// NotifyURLs are the prefixes of the addresses that may be told of a job. If it is empty, none may.
	NotifyURLs List `env:"SHIM_NOTIFY_URLS"`
	// NotifySecret signs each post. It is "whsec_" and a key in base64, as Standard Webhooks has it.
	NotifySecret string `env:"SHIM_NOTIFY_SECRET"`

	// LeaveOut names the folders that are not stored, unless git would track something in them. Load supplies the default.
	LeaveOut List `env:"SHIM_LEAVE_OUT"`

	// GatewayMemoryMB bounds a gateway's memory for all its calls together. If it is too low, calls are refused as busy. If it is
	// above the container's limit, a burst of calls gets the gateway killed.
	GatewayMemoryMB Count `env:"SHIM_GATEWAY_MEMORY_MB" envDefault:"700"`
	// MemoryMB is the memory for a worker's CLIs, past which idle ones are closed. If it is too low, follow-up turns wait for a
	// CLI to start. If it is too high, the system kills processes. If it is 0, it follows the machine's memory.
	MemoryMB Count `env:"SHIM_MEMORY_MB"`
	// MaxTurns is how many turns a worker runs at once. If it is too low, jobs queue. If it is too high, the CLIs run out of
	// memory. If it is 0, it follows MemoryMB.
	MaxTurns Count `env:"SHIM_MAX_TURNS"`
	// Spares is how many CLIs are started ahead for new conversations. With too few, a first turn waits for its CLI to start,
	// and each one takes memory. If it is nil, it follows MemoryMB.
	Spares *Number `env:"SHIM_SPARES"`
	// Prepared is how many workspaces are kept ready, with their CLIs, for the repositories that were used last. With too few,
	// a task waits for its checkout and set-up, and each one takes memory and disk. If it is nil, it follows MemoryMB and DiskMB.
	Prepared *Number `env:"SHIM_PREPARED"`
	// DiskMB is a worker's disk space for idle workspaces and copies of repositories. If it is too low, they are restored and
	// cloned again often. If it is too high, the disk fills.
	DiskMB Count `env:"SHIM_DISK_MB" envDefault:"10240"`
	// MaxDataMB is the size that all of a worker's files must stay under. If it is too low, turns with large builds are stopped.
	// If it is above what the platform allows, one turn gets the whole worker evicted. If it is 0, there is no limit.
	MaxDataMB Count `env:"SHIM_MAX_DATA_MB"`
	// Idle is how long an idle CLI stays warm. If it is too low, follow-up turns wait for a CLI to start. If it is too high,
	// finished conversations keep their memory.
	Idle Seconds `env:"SHIM_IDLE_S" envDefault:"900"`

	// Timeout is the run time of a send_message turn, and JobTimeout that of any other job. If they are too low, long tasks are
	// cut off. If they are too high, a stuck agent holds its slot and spends tokens.
	Timeout    Seconds `env:"SHIM_TIMEOUT_S" envDefault:"3600"`
	JobTimeout Seconds `env:"SHIM_JOB_TIMEOUT_S" envDefault:"3600"`
	// RetryTime is how long a CLI may retry a failing model request. If it is too low, a brief outage fails turns. If it is too
	// high, callers learn of a lasting one late.
	RetryTime Seconds `env:"SHIM_RETRY_S" envDefault:"45"`
	// Drain is how long a stopping worker waits for its turns' next steps. If it is too low, each deploy cuts commands off.
	// If it is longer than the platform waits, the worker is killed before it has saved them.
	Drain Seconds `env:"SHIM_DRAIN_S" envDefault:"20"`
	// Lease is how long a worker may be silent before it loses its job. If it is too low, a short pause moves a healthy turn.
	// If it is too high, a dead worker's conversations are blocked for that long.
	Lease Seconds `env:"SHIM_LEASE_S" envDefault:"10"`

	Limits

	// LogLevel and LogFormat apply to the log on stderr.
	LogLevel  slog.Level `env:"SHIM_LOG_LEVEL"`
	LogFormat LogFormat  `env:"SHIM_LOG_FORMAT"`
	// LogDir moves the audit log out of DataDir, or is LogToStdout. Use AuditDir for its real path.
	LogDir string `env:"SHIM_LOG_DIR"`
	// LogText is how much of prompts and answers the audit log holds.
	LogText LogText `env:"SHIM_LOG_TEXT"`
	// LogDays is how long the audit log's files are kept. If it is too low, the record is gone when it is needed. If it is too
	// high, the files fill the disk.
	LogDays Count `env:"SHIM_LOG_DAYS" envDefault:"30"`
	// TraceURL is what the console puts before a trace's ID to link to it.
	TraceURL string `env:"SHIM_TRACE_URL"`

	// Env is the whole environment. It includes the flags, and the secrets that were read from files.
	Env map[string]string
	// NATSPasswordFile and RedisPasswordFile are read again for each new connection.
	NATSPasswordFile, RedisPasswordFile SecretFile
	// SecretFiles are the files and folders that hold secrets, which agents must not read.
	SecretFiles []string
}

// Limits bound what a caller can ask for and what a CLI can send. All processes of a deployment need the same values.
type Limits struct {
	// MaxPromptChars is the longest prompt. If it is too low, a pasted log or diff is refused. If it is too high, prompts that no
	// model can take are stored and queued before they fail.
	MaxPromptChars Count `env:"SHIM_MAX_PROMPT_CHARS" envDefault:"1000000"`
	// MaxBodyBytes is the largest request. If it is too low, it refuses prompts that MaxPromptChars allows. If it is too high,
	// one request can take more than GatewayMemoryMB allows for.
	MaxBodyBytes Count `env:"SHIM_MAX_BODY_BYTES" envDefault:"16777216"`
	// MaxIDChars is the longest ID that a caller may choose. If it is too low, clients' own IDs are refused. If it is too high,
	// IDs bloat records and logs.
	MaxIDChars Count `env:"SHIM_MAX_ID_CHARS" envDefault:"256"`
	// MaxReplyBytes is how much of an answer one reply holds. If it is too low, callers have to read many pages. If it is too
	// high, a reply floods the caller's model.
	MaxReplyBytes Count `env:"SHIM_MAX_REPLY_BYTES" envDefault:"1048576"`
	// MaxAnswerBytes is how much of an answer is kept. If it is too low, the end of a long answer is lost. If it is too high,
	// a runaway agent fills the worker's memory and the store.
	MaxAnswerBytes Count `env:"SHIM_MAX_ANSWER_BYTES" envDefault:"16777216"`
	// MaxLineBytes is the longest line from a CLI that is read whole. If it is too low, the strings in large messages are
	// shortened. If it is too high, each CLI can make the worker hold that much memory.
	MaxLineBytes Count `env:"SHIM_MAX_LINE_BYTES" envDefault:"33554432"`
	// MaxRunning is how many jobs a caller runs at once, and MaxRunningOwner how many the owner does. If they are too low, jobs
	// wait while workers are idle. If they are too high, one caller can occupy all workers.
	MaxRunning      Count `env:"SHIM_MAX_RUNNING" envDefault:"8"`
	MaxRunningOwner Count `env:"SHIM_MAX_RUNNING_OWNER" envDefault:"256"`
	// ReservedSlots is how many of an agent's slots one caller leaves to the others, if there are any. If it is too low, a caller
	// may wait until another's long turn ends. If it is too high, workers are idle while jobs wait.
	ReservedSlots Number `env:"SHIM_RESERVED_SLOTS" envDefault:"1"`
	// MaxConversationJobs is how many unfinished jobs a conversation may have, and MaxCallerJobs how many a caller may. If they are too
	// low, a burst is refused as busy. If they are too high, a client in a loop queues hours of paid work.
	MaxConversationJobs Count `env:"SHIM_MAX_CONTEXT_JOBS" envDefault:"100"`
	MaxCallerJobs       Count `env:"SHIM_MAX_CALLER_JOBS" envDefault:"1000"`
	// MaxConversations is how many conversations a caller may have, and MaxStoredMB how much they may store together. If they are too
	// low, new turns are refused until some are reset. If they are too high, one caller can fill the storage.
	MaxConversations Count `env:"SHIM_MAX_CONTEXTS" envDefault:"100000"`
	MaxStoredMB      Count `env:"SHIM_MAX_STORED_MB" envDefault:"20480"`
	// MaxWorkspaceMB is the largest private workspace that is stored. If it is too low, turns in a large repository end with
	// store_error. If it is too high, build output makes checkpoints and restores slow.
	MaxWorkspaceMB Count `env:"SHIM_MAX_WORKSPACE_MB" envDefault:"1024"`
	// MaxDiffMB bounds the changed files that a turn's diff covers. If it is too low, files are named but left out of the diff.
	// If it is too high, generated files make the end of a turn slow.
	MaxDiffMB Count `env:"SHIM_MAX_DIFF_MB" envDefault:"64"`
	// MaxDepth is how many agents may call each other in a chain through the local engine. If it is too low, agents cannot
	// delegate. If it is too high, a loop of them runs up a large bill.
	MaxDepth Count `env:"SHIM_MAX_DEPTH" envDefault:"3"`
	// QueueTime is how long a job may wait for its turn. If it is too low, jobs behind a long one fail as busy. If it is too high,
	// jobs run long after their callers have given up.
	QueueTime Seconds `env:"SHIM_QUEUE_S" envDefault:"21600"`
	// PauseTime is how long a turn may be paused or between workers, in all. If it is too low, a laptop's night of sleep ends turns.
	// If it is too high, a turn goes on long after its caller has given up.
	PauseTime Seconds `env:"SHIM_PAUSE_S" envDefault:"86400"`
	// InputTime is how long a turn waits for an answer. If it is too low, people's answers come too late.
	// If it is too high, a turn whose caller has left holds up its conversation.
	InputTime Seconds `env:"SHIM_INPUT_S" envDefault:"3600"`
	// InputSlotTime is how much of that wait the turn keeps its slot and its processes for. If it is too low, each answer
	// waits for a slot and a CLI's start. If it is too high, waiting turns keep others from running.
	InputSlotTime Seconds `env:"SHIM_INPUT_SLOT_S" envDefault:"60"`
	// WorkerWait is how long a job waits while its agent has no worker. If it is too low, jobs fail during a restart or a
	// scale-up from zero. If it is too high, callers learn of an outage late.
	WorkerWait Seconds `env:"SHIM_WORKER_WAIT_S" envDefault:"30"`
	// KeepJobs is how long a finished job is kept whole. If it is too low, answers vanish before they are read. If it is too high,
	// the store grows.
	KeepJobs Seconds `env:"SHIM_KEEP_JOBS_S" envDefault:"604800"`
	// KeepConversations is how long an unused conversation is kept. If it is too low, callers come back to session_expired.
	// If it is 0, conversations stay until they are reset.
	KeepConversations Seconds `env:"SHIM_KEEP_CONTEXTS_S"`
	// KeepBases is how long a stored base is kept once nothing holds it. If it is too low, tasks store the same repository again.
	// If it is too high, unused repositories fill the blob store.
	KeepBases Seconds `env:"SHIM_KEEP_BASES_S" envDefault:"86400"`
}

// AgentVariable returns the name of one of an agent's own settings, such as SHIM_CLAUDE_BIN.
func AgentVariable(agent, setting string) string {
	return "SHIM_" + strings.ToUpper(strings.ReplaceAll(agent, "-", "_")) + "_" + setting
}

// ForAgent returns the value of one of an agent's own settings.
func (s *Settings) ForAgent(agent, setting string) string {
	return s.Env[AgentVariable(agent, setting)]
}

// LongestTimeout returns the longest run time that a call may ask for.
func (s *Settings) LongestTimeout() time.Duration {
	return max(s.Timeout.Duration, s.JobTimeout.Duration)
}

// ModelOf returns the name of a job's model, or "default" if the CLI chooses it and has not yet said which.
func (s *Settings) ModelOf(j *job.Job) string {
	return cmp.Or(j.Result.Model, j.Request.Model, s.ForAgent(j.Conversation.Agent, "MODEL"), "default")
}
