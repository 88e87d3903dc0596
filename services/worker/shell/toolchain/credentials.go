package toolchain

import (
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
)

// Credentials returns the real paths at which people keep keys, logins, and records of what they have typed. They need not exist.
func (m Machine) Credentials() []string {
	inHome := []string{
		".ssh", ".gnupg", ".password-store", ".pki", ".git-credentials", ".pgpass", ".my.cnf", ".vault-token", ".env",
		".aws", ".azure", ".kube", ".docker", ".oci", ".boto", ".s3cfg", ".gsutil", ".databrickscfg", ".fly", ".wrangler",
		".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".sentryclirc",
		".pypirc", ".gem/credentials", ".m2/settings-security.xml", ".composer/auth.json", ".cache/huggingface/token",
		".bash_history", ".zsh_history", ".python_history", ".node_repl_history", ".psql_history", ".mysql_history",
		".mozilla", ".thunderbird", ".var/app", "snap/firefox", "snap/chromium", ".cursor/mcp.json", ".copilot",
		"Library/Keychains", "Library/Cookies", "Library/Application Support/Google", "Library/Application Support/Firefox",
	}
	inConfig := []string{
		"gh", "hub", "glab-cli", "tea", "git/credentials", "github-copilot", "op", "1Password", "Bitwarden CLI", "sops",
		"gcloud", "doctl", "hcloud", "rclone", "containers/auth.json", "helm/registry", "helm/repositories.yaml", "configstore",
		"pypoetry/auth.toml", "composer/auth.json", "netlify", "stripe", ".wrangler", "anthropic",
		"google-chrome", "chromium", "BraveSoftware", "microsoft-edge", "mozilla", "Slack", "discord", "Code", "Cursor", "Claude",
	}
	inData := []string{
		"keyrings", "kwalletd", "python_keyring", "uv/credentials", "fish/fish_history", "atuin", "com.vercel.cli", "opencode",
	}

	paths := []string{m.cargo("credentials"), m.cargo("credentials.toml"), "/run/secrets"}
	for _, name := range inHome {
		paths = append(paths, m.home(name))
	}
	for _, name := range inConfig {
		paths = append(paths, m.config(name))
	}
	for _, name := range inData {
		paths = append(paths, m.data(name))
	}
	for _, name := range CredentialVariables() {
		paths = append(paths, filepath.SplitList(m.Env[name])...)
	}
	return config.RealPaths(slices.Concat(paths, m.agentsCredentials()))
}

// CredentialVariables returns the names of the variables that move credentials from their usual places.
func CredentialVariables() []string {
	return []string{
		"AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS",
		"CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR", "KUBECONFIG", "DOCKER_CONFIG", "GH_CONFIG_DIR", "GNUPGHOME",
	}
}

// agentsCredentials leaves out the skills and the programs in the CLIs' folders. Their settings may hold keys for MCP servers.
func (m Machine) agentsCredentials() []string {
	paths := []string{m.home(".claude.json"), m.home(".claude.json.backup")}
	add := func(dir string, names ...string) {
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	add(m.folder("CLAUDE_CONFIG_DIR", ".claude"),
		".credentials.json", ".claude.json", "settings.json", "backups", "projects", "history.jsonl", "shell-snapshots")
	add(m.folder("CODEX_HOME", ".codex"),
		"auth.json", ".credentials.json", ".env", "config.toml", "sessions", "history.jsonl", "shell_snapshots")
	add(filepath.Join(m.folder("GEMINI_CLI_HOME", ""), ".gemini"),
		"oauth_creds.json", "gemini-credentials.json", "mcp-oauth-tokens.json", ".env", "settings.json", "tmp")
	return paths
}

// Netrc returns the real path of the file of logins that Go, pip and curl read. Go fails if it exists and cannot be read.
func (m Machine) Netrc() string { return config.RealPath(m.folder("NETRC", ".netrc")) }

// Settings returns the real paths of the files of settings that tools need, and that may also hold a registry's login.
func (m Machine) Settings() []string {
	paths := []string{
		m.npmrc(), m.goEnvFile(), m.config("pnpm/rc"), m.home(".condarc"), m.home(".bundle/config"), m.home(".nuget/NuGet/NuGet.Config"),
		filepath.Join(m.folder("GRADLE_USER_HOME", ".gradle"), "gradle.properties"),
	}
	for _, tool := range m.otherTools() {
		paths = append(paths, tool.files...)
	}
	return config.RealPaths(paths)
}
