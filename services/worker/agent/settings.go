package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"

	"github.com/joho/godotenv"
	"github.com/tailscale/hujson"

	"github.com/agentshim/agentshim/pkg/config"
)

// ReadSettings decodes one of the user's settings files. A missing or empty file holds no settings.
func ReadSettings(file string, unmarshal func([]byte, any) error, settings any) error {
	unreadable := func(cause error) error { return fmt.Errorf("cannot read %s (%w): correct it", file, cause) }
	text, err := config.ReadText(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return unreadable(err)
	case text == "":
		return nil
	}
	if err := unmarshal([]byte(text), settings); err != nil {
		return unreadable(err)
	}
	return nil
}

// ReadDotEnv returns the variables in one of the user's .env files. As the CLIs do, it passes over a line that it cannot read.
func ReadDotEnv(file string) map[string]string {
	text, _ := config.ReadText(file) // Most users have none.
	env, err := godotenv.Unmarshal(text)
	if err == nil {
		return env
	}
	env = map[string]string{}
	for line := range strings.Lines(text) {
		if variable, err := godotenv.Unmarshal(line); err == nil {
			maps.Copy(env, variable)
		}
	}
	return env
}

// UnmarshalJSONC is json.Unmarshal for files that may hold comments and trailing commas.
func UnmarshalJSONC(data []byte, into any) error {
	standard, err := hujson.Standardize(append(data, '\n'))
	if err != nil {
		// The library's message may quote the file, which may hold a key.
		return errors.New("it is not valid JSON")
	}
	return json.Unmarshal(standard, into)
}

// Only returns the settings with those keys.
func Only(settings map[string]any, keys ...string) map[string]any {
	kept := map[string]any{}
	for _, key := range keys {
		if value, ok := settings[key]; ok {
			kept[key] = value
		}
	}
	return kept
}
