package serve

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/pkg/config"
)

// Token is the owner's token.
type Token struct {
	Value string
	// Expression is what a shell expands to the value. It is printed instead, which keeps the token out of logs.
	Expression string
}

// OwnerToken returns SHIM_TOKEN if it is set, and otherwise the token in the data folder, which it creates on first use.
// givenFile is the value of SHIM_TOKEN_FILE, from which the settings have read SHIM_TOKEN.
func OwnerToken(settings *config.Settings, givenFile string) (Token, error) {
	switch {
	case settings.Token == "":
		value, err := readOrCreateToken(settings.TokenFile())
		return Token{Value: value, Expression: catExpression(settings.TokenFile())}, err
	case givenFile != "":
		return Token{Value: settings.Token, Expression: catExpression(givenFile)}, nil
	default:
		return Token{Value: settings.Token, Expression: "$SHIM_TOKEN"}, nil
	}
}

func catExpression(file string) string { return "$(cat " + shellescape.Quote(file) + ")" }

func readOrCreateToken(file string) (string, error) {
	stored, err := config.ReadText(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if token := strings.TrimSpace(stored); token != "" {
		return token, nil
	}
	token := rand.Text()
	if err := writePrivateFile(file, token+"\n"); err != nil {
		return "", fmt.Errorf("%w: set SHIM_DATA_DIR to a folder that you can write", err)
	}
	return token, nil
}

func writePrivateFile(file, content string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return os.WriteFile(file, []byte(content), 0o600)
}
