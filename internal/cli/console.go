package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/config"
)

func consoleCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "console", Short: "Open the web console, signed in", Args: cobra.NoArgs}
	onlyPrint := cmd.Flags().Bool("print", false, "only print the link, which works once")
	cmd.RunE = p.run(func(ctx context.Context, s *Session, _ []string) error {
		var ticket struct{ Path, Listen string }
		if err := s.Client.Fetch(ctx, http.MethodPost, "/api/ticket", nil, &ticket); err != nil {
			return err
		}
		show := func(base string) {
			fmt.Fprintln(s.Out, base+ticket.Path)
			if !*onlyPrint && browser.OpenURL(base+ticket.Path) != nil {
				s.Err.line(s.Err.dim, "No browser opened. Open that link within two minutes.")
			}
		}
		if s.Settings.URL != "" || ticket.Listen != "" {
			show(cmp.Or(s.Settings.URL, "http://"+config.Reachable(ticket.Listen)))
			return nil
		}
		// The local engine has no address that a browser can reach, so we lend it one.
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		s.Err.line(s.Err.dim, "The console is served until Ctrl-C.")
		go show("http://" + listener.Addr().String())
		return (&http.Server{Handler: relay(s), ReadHeaderTimeout: 10 * time.Second}).Serve(listener)
	})
	return cmd
}

func relay(s *Session) http.Handler {
	return http.MaxBytesHandler(&httputil.ReverseProxy{Transport: s.Client.HTTP.Transport, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme = "http"
		r.Out.URL.Host = r.In.Host
		r.Out.Header.Set(engine.BrowserHeader, "true")
		body, _ := io.ReadAll(r.In.Body) // one that is cut short fails by its length
		r.Out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	}}, int64(s.Settings.MaxBodyBytes))
}
