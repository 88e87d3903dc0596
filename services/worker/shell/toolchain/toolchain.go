// Package toolchain knows the tools on a developer's machine: the variables that configure them, the registries that they
// fetch from, and where they keep their caches and their credentials.
package toolchain

import (
	"cmp"
	"path/filepath"
	"runtime"
)

// Variables returns the names of the variables that say where toolchains lie and how they are set up. A name that ends in "*" is
// a prefix. None is meant for a secret, though a registry's address may hold a login.
func Variables() []string {
	return []string{
		"GOROOT", "GOPATH", "GOBIN", "GOENV", "GOCACHE", "GOMODCACHE", "GOFLAGS", "GOTOOLCHAIN", "GOEXPERIMENT", "GOWORK",
		"GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "CGO_*",

		"NPM_CONFIG_REGISTRY", "NPM_CONFIG_CACHE", "NPM_CONFIG_PREFIX", "NPM_CONFIG_USERCONFIG",
		"npm_config_registry", "npm_config_cache", "npm_config_userconfig",
		"NODE_PATH", "COREPACK_HOME", "COREPACK_NPM_REGISTRY", "PNPM_HOME", "BUN_INSTALL", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER",

		"VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "PYTHONPATH",
		"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_CONFIG_FILE", "PIP_CERT", "PIP_CACHE_DIR",
		"UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_CACHE_DIR",

		"CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "JAVA_HOME", "GRADLE_USER_HOME", "ANDROID_HOME", "DOTNET_ROOT",
		"GEM_HOME", "GEM_PATH", "CC", "CXX", "CPATH", "LIBRARY_PATH", "PKG_CONFIG_PATH", "SDKROOT", "DEVELOPER_DIR",

		// These are the version managers'.
		"NVM_DIR", "FNM_DIR", "VOLTA_HOME", "NODENV_ROOT", "NODENV_VERSION", "PYENV_ROOT", "PYENV_VERSION", "GOENV_ROOT", "GOENV_VERSION",
		"RBENV_ROOT", "RBENV_VERSION", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "MISE_CONFIG_DIR", "SDKMAN_DIR",
	}
}

// Machine is one person's machine, as the environment of their commands describes it.
type Machine struct{ Env map[string]string }

func (m Machine) home(path string) string { return filepath.Join(m.Env["HOME"], path) }

// folder returns the path in a variable, or else one in the home folder.
func (m Machine) folder(variable, inHome string) string {
	if path := m.Env[variable]; filepath.IsAbs(path) {
		return path
	}
	return m.home(inHome)
}

func (m Machine) config(path string) string {
	return filepath.Join(m.folder("XDG_CONFIG_HOME", ".config"), path)
}

func (m Machine) data(path string) string {
	return filepath.Join(m.folder("XDG_DATA_HOME", ".local/share"), path)
}

func (m Machine) cargo(path string) string {
	return filepath.Join(m.folder("CARGO_HOME", ".cargo"), path)
}

func (m Machine) npmrc() string {
	return cmp.Or(m.Env["npm_config_userconfig"], m.Env["NPM_CONFIG_USERCONFIG"], m.home(".npmrc"))
}

func (m Machine) goEnvFile() string {
	if runtime.GOOS == "darwin" {
		return cmp.Or(m.Env["GOENV"], m.home("Library/Application Support/go/env"))
	}
	return cmp.Or(m.Env["GOENV"], m.config("go/env"))
}
