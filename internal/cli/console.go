package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/config"
)

func consoleCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "console", Short: "Open the web console, signed in", Args: cobra.NoArgs}
	onlyPrint := cmd.Flags().Bool("print", false, "only print the link, which works once")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, _ []string) error {
		ticket, err := s.client.NewTicket(ctx)
		if err != nil {
			return err
		}
		showLink := func(base string) {
			link := base + ticket.Path
			fmt.Fprintln(s.out, link)
			if !*onlyPrint && browser.OpenURL(link) != nil {
				s.err.notef("No browser opened. Open that link within two minutes.")
			}
		}
		switch {
		case s.settings.URL != "":
			showLink(s.settings.URL)
		case ticket.Listen != "":
			showLink("http://" + config.Reachable(ticket.Listen))
		default:
			return relayConsole(s, showLink)
		}
		return nil
	})
	return cmd
}

// relayConsole serves the local engine's console on a loopback port, because a browser cannot reach the engine's socket.
// It runs until the process is interrupted.
func relayConsole(s *session, showLink func(base string)) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.err.notef("The console is served until Ctrl-C.")
	go showLink("http://" + listener.Addr().String()) // Opening a browser may block until the browser exits.
	server := &http.Server{
		Handler:           engine.BrowserRelay(s.client.HTTP.Transport, int64(s.settings.MaxBodyBytes)),
		ReadHeaderTimeout: 10 * time.Second,
	}
	return server.Serve(listener)
}
