package toolchain

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/process"
)

// tool is a package manager whose registries are read from its settings, since it is slow to ask or cannot say.
type tool struct {
	programs  []string
	files     []string
	variables []string
	// defaults are its hosts, unless its settings match replaced.
	defaults []string
	replaced *regexp.Regexp
}

func (m Machine) otherTools() []tool {
	return []tool{{
		programs: []string{"python3", "python", "uv"},
		files: []string{
			"/etc/pip.conf", m.config("pip/pip.conf"), m.home(".pip/pip.conf"), m.Env["PIP_CONFIG_FILE"],
			m.home("Library/Application Support/pip/pip.conf"), m.config("uv/uv.toml"),
		},
		variables: []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"},
		defaults:  []string{"pypi.org", "files.pythonhosted.org"},
		replaced:  regexp.MustCompile(`(?im)^\s*(index[-_]url|PIP_INDEX_URL|UV_INDEX_URL|UV_DEFAULT_INDEX)\s*[=:]`),
	}, {
		programs:  []string{"yarn", "bun"},
		files:     []string{m.home(".yarnrc"), m.home(".yarnrc.yml"), m.home(".bunfig.toml")},
		variables: []string{"YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY"},
		defaults:  []string{"registry.yarnpkg.com", "repo.yarnpkg.com"},
		replaced:  regexp.MustCompile(`(?m)^(registry|npmRegistryServer|YARN_\w+)`),
	}, {
		programs: []string{"cargo"},
		files:    []string{m.cargo("config.toml"), m.cargo("config")},
		defaults: []string{"index.crates.io", "static.crates.io"},
		replaced: regexp.MustCompile(`(?m)^\s*replace-with`),
	}, {
		programs: []string{"java"},
		files:    []string{m.home(".m2/settings.xml")},
		defaults: []string{"repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"},
		replaced: regexp.MustCompile(`<mirrorOf>`),
	}, {
		programs: []string{"gem"},
		files:    []string{m.home(".gemrc")},
		defaults: []string{"rubygems.org", "index.rubygems.org"},
		replaced: regexp.MustCompile(`(?m)^:sources:`),
	}}
}

var (
	address = regexp.MustCompile(`https?://[^\s"'<>,|]+`)
	// noRegistry matches the parts of a file whose addresses are something else.
	noRegistry = regexp.MustCompile(`(?s:<!--.*?-->|<settings.*?>)|(?im:^\s*(?:[#;]|(?:https?[-_]?)?proxy\b).*$)`)
)

// Registries returns the package registries that the user's tools are set to.
func (m Machine) Registries(answers Answers) []config.Destination {
	texts := slices.Concat(address.FindAllString(answers.goEnv.Proxy, -1), answers.npmRegistries)
	if database := sumDatabase(answers.goEnv.SumDB); database != "" {
		texts = append(texts, database)
	}
	for _, tool := range m.otherTools() {
		if slices.ContainsFunc(tool.programs, m.has) {
			texts = append(texts, m.registriesOf(tool)...)
		}
	}
	var registries []config.Destination
	for _, text := range texts {
		destinations, _ := config.ParseDestinations(text) // The tool cannot use it either.
		registries = append(registries, destinations...)
	}
	registries = slices.DeleteFunc(registries, config.Destination.IsPattern)
	slices.SortFunc(registries, func(a, b config.Destination) int { return strings.Compare(a.Address(), b.Address()) })
	return slices.Compact(registries)
}

// sumDatabase returns the address in GOSUMDB, which is "off", or NAME[+KEY] with or without a URL after it.
func sumDatabase(setting string) string {
	fields := strings.Fields(setting)
	switch {
	case len(fields) == 0, fields[0] == "off":
		return ""
	case len(fields) > 1:
		return fields[1]
	}
	name, _, _ := strings.Cut(fields[0], "+")
	return "https://" + name
}

func (m Machine) has(program string) bool {
	_, err := process.Find(program, m.Env["PATH"])
	return err == nil
}

func (m Machine) registriesOf(t tool) []string {
	var settings string
	for _, file := range t.files {
		text, _ := config.ReadText(file) // Most of them do not exist.
		settings += noRegistry.ReplaceAllString(text, "") + "\n"
	}
	for _, name := range t.variables {
		if value := m.Env[name]; value != "" {
			settings += name + "=" + value + "\n"
		}
	}
	addresses := address.FindAllString(settings, -1)
	// Settings may name the default registry, which keeps its files on a second host.
	isDefault := func(address string) bool { return strings.Contains(address, "//"+t.defaults[0]) }
	if !t.replaced.MatchString(settings) || slices.ContainsFunc(addresses, isDefault) {
		for _, host := range t.defaults {
			addresses = append(addresses, "https://"+host)
		}
	}
	return addresses
}
