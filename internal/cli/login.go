package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/oauth2"

	"github.com/agentshim/agentshim/internal/client"
)

func loginCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "login", Short: "Sign in to the gateway at SHIM_URL, through your team's identity provider", Args: cobra.NoArgs}
	forget := cmd.Flags().Bool("forget", false, "delete the stored login instead")
	cmd.RunE = p.run(func(ctx context.Context, s *Session, _ []string) error {
		switch file := client.LoginFile(s.Settings); {
		case s.Settings.URL == "":
			return errors.New("the local engine needs no login: set SHIM_URL to your team's gateway")
		case *forget:
			return os.RemoveAll(file)
		case s.Settings.Token != "":
			return errors.New("SHIM_TOKEN is set, and would be used in place of a login: unset it")
		}
		return signIn(ctx, s)
	})
	return cmd
}

// signIn uses the device flow (RFC 8628), which also works where there is no browser.
func signIn(ctx context.Context, s *Session) error {
	var login client.Login
	err := (&client.Client{URL: s.Client.URL, HTTP: s.Client.HTTP}).Fetch(ctx, http.MethodGet, "/oauth/client", nil, &login)
	if refused, ok := errors.AsType[*client.StatusError](err); ok && refused.Status == http.StatusNotFound || err == nil && (login.ClientID == "" || login.DeviceURL == "") {
		err = errors.New("this gateway offers no sign-in by device: ask its operator for a token, or to set SHIM_OIDC_CLIENT_ID")
	}
	if err != nil {
		return err
	}
	device, err := login.OAuth().DeviceAuth(ctx, oauth2.SetAuthURLParam("audience", login.Audience))
	if err != nil {
		return err
	}
	fmt.Fprintf(s.Err, "Open %s and confirm the code %s.\n", cmp.Or(device.VerificationURIComplete, device.VerificationURI), device.UserCode)
	if login.Token, err = login.OAuth().DeviceAccessToken(ctx, device); err != nil {
		return err
	}
	var who struct{ Caller string }
	if err := cmp.Or(login.Save(client.LoginFile(s.Settings)), s.Client.Fetch(ctx, http.MethodGet, "/whoami", nil, &who)); err != nil {
		return err
	}
	fmt.Fprintf(s.Out, "Signed in as %s.\n", who.Caller)
	return nil
}

func tokenCommand(_ *Program) *cobra.Command {
	return &cobra.Command{
		Use: "token [NAME]", Short: "Make a token, and the entry for it in the callers file", Args: cobra.MaximumNArgs(1),
		Long: "Make a token for a caller. The token goes to stdout, and the entry for the callers file to stderr. Nothing is stored.",
		Run: func(cmd *cobra.Command, args []string) {
			token := "shim_" + rand.Text()
			fmt.Fprintln(cmd.OutOrStdout(), token)
			fmt.Fprintf(cmd.ErrOrStderr(), "\n# Give that token to the caller, and add this under `callers:` in SHIM_CALLERS_FILE.\n  - name: %q\n    token_sha256: %x\n",
				append(args, "NAME")[0], sha256.Sum256([]byte(token)))
		},
	}
}
