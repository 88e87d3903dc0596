package cli

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/client"
)

func loginCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login",
		Short: "Sign in to the gateway at SHIM_URL, through your team's identity provider",
		Args:  cobra.NoArgs,
	}
	forget := cmd.Flags().Bool("forget", false, "delete the stored login instead")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, _ []string) error {
		switch {
		case s.settings.URL == "":
			return errors.New("the local engine needs no login: set SHIM_URL to your team's gateway")
		case *forget:
			return client.NewCredentials(s.settings).Forget()
		case s.settings.Token != "":
			return errors.New("SHIM_TOKEN is set, and would be used in place of a login: unset it")
		default:
			return signIn(ctx, s)
		}
	})
	return cmd
}

func signIn(ctx context.Context, s *session) error {
	login, err := s.client.SignIn(ctx, func(page, code string) { fmt.Fprintf(s.err, "Open %s and confirm the code %s.\n", page, code) })
	if err != nil {
		return err
	}
	if err := client.NewCredentials(s.settings).Save(login); err != nil {
		return err
	}
	who, err := s.client.WhoAmI(ctx)
	if refused, ok := errors.AsType[*client.StatusError](err); ok && refused.Status == http.StatusUnauthorized {
		return errors.New("the identity provider signed you in, but the gateway refuses its token: ask the operator, whose log says why")
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "Signed in as %s.\n", who.Caller)
	return nil
}

const callerEntry = `
# Give that token to the caller, and add this under ` + "`callers:`" + ` in SHIM_CALLERS_FILE.
  - name: %q
    token_sha256: %x
`

func tokenCommand(p *Program) *cobra.Command {
	return &cobra.Command{
		Use:   "token [NAME]",
		Short: "Make a token, and the entry for it in the callers file",
		Long:  "Make a token for a caller. The token goes to stdout, and the entry for the callers file to stderr. Nothing is stored.",
		Args:  cobra.MaximumNArgs(1),
		Run: func(_ *cobra.Command, args []string) {
			name := "NAME"
			if len(args) > 0 {
				name = args[0]
			}
			token := "shim_" + rand.Text()
			fmt.Fprintln(p.Stdout, token)
			fmt.Fprintf(p.Stderr, callerEntry, name, sha256.Sum256([]byte(token)))
		},
	}
}
