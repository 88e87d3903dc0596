package toolchain

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
)

// Cache is a folder of the user's that a tool has to write in.
type Cache struct {
	// Name is fit for a folder.
	Name string
	// Path is a real path. It need not exist.
	Path string
	// Variable, if set, gives the tool another folder.
	Variable string
}

// Caches returns the caches, without those that lie in another.
func (m Machine) Caches(answers Answers) []Cache {
	all := []Cache{
		{"cache", m.folder("XDG_CACHE_HOME", ".cache"), "XDG_CACHE_HOME"},
		{"go", answers.goPath(), "GOPATH"},
		{"go-modules", answers.goEnv.ModuleCache, "GOMODCACHE"},
		{"go-build", answers.goEnv.BuildCache, "GOCACHE"},
		{"npm", cmp.Or(answers.npmCache, m.home(".npm")), "npm_config_cache"},
		{"pnpm", m.PnpmStore(), "PNPM_HOME"},
		{"yarn", m.home(".yarn/berry"), "YARN_GLOBAL_FOLDER"},
		{"bun", filepath.Join(m.folder("BUN_INSTALL", ".bun"), "install/cache"), "BUN_INSTALL_CACHE_DIR"},
		{"pip", m.Env["PIP_CACHE_DIR"], "PIP_CACHE_DIR"},
		{"uv", m.Env["UV_CACHE_DIR"], "UV_CACHE_DIR"},
		{"cargo", m.cargo(""), "CARGO_HOME"},
		{"gradle", m.folder("GRADLE_USER_HOME", ".gradle"), "GRADLE_USER_HOME"},
		{"maven", m.home(".m2"), ""},
		{"nuget", m.home(".nuget"), "NUGET_PACKAGES"},
		// These version managers fail after each install of a package unless they can write their shims again.
		{"pyenv", filepath.Join(m.folder("PYENV_ROOT", ".pyenv"), "shims"), ""},
		{"rbenv", filepath.Join(m.folder("RBENV_ROOT", ".rbenv"), "shims"), ""},
		{"asdf", filepath.Join(m.folder("ASDF_DATA_DIR", ".asdf"), "shims"), ""},
		{"mise", filepath.Join(m.folder("XDG_STATE_HOME", ".local/state"), "mise"), "MISE_STATE_DIR"},
	}
	if runtime.GOOS == "darwin" {
		all = append(all, Cache{"pip", m.home("Library/Caches/pip"), "PIP_CACHE_DIR"})
	}
	var caches []Cache
	for _, cache := range all {
		if !filepath.IsAbs(cache.Path) {
			continue
		}
		cache.Path = config.RealPath(cache.Path)
		// A tool that has been told its folder would not follow the variable of the folder above it.
		follows := m.Env[cache.Variable] == ""
		if !follows || !slices.ContainsFunc(caches, func(outer Cache) bool { return config.Contains(outer.Path, cache.Path) }) {
			caches = append(caches, cache)
		}
	}
	return caches
}

// PnpmStore returns the folder of pnpm's packages.
func (m Machine) PnpmStore() string {
	return filepath.Join(cmp.Or(m.Env["PNPM_HOME"], m.data("pnpm")), "store")
}
