package rig

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
)

// TypeScriptClient connects the official TypeScript SDK's client as the owner, with its default
// options. It makes one call at a time. The query, if any, starts with "?".
func (s *Service) TypeScriptClient(query string) *Client { return s.typeScriptClient(query, Token) }

// SignedInClient connects as TypeScriptClient does but with no token, so that the SDK finds the identity provider and signs in.
func (s *Service) SignedInClient() *Client { return s.typeScriptClient("", "") }

func (s *Service) typeScriptClient(query, token string) *Client {
	t := s.rig.T
	testenv.Need(t, testenv.Root("tools", "node", "node_modules"))
	cmd := exec.Command("node", testenv.Root("tools", "node", "client.js"), s.URL+"/mcp"+query)
	cmd.Env = []string{"TOKEN=" + token}
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	testenv.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})

	var mu sync.Mutex
	calls := json.NewEncoder(stdin)
	results := json.NewDecoder(stdout)
	return &Client{T: t, Try: func(_ context.Context, tool string, args Args) (Reply, error) {
		mu.Lock()
		defer mu.Unlock()
		var line struct {
			Result *mcp.CallToolResult
			Error  string
		}
		if err := calls.Encode(Args{"name": tool, "arguments": args}); err != nil {
			return Reply{}, err
		}
		if err := results.Decode(&line); err != nil {
			return Reply{}, err
		}
		if line.Error != "" {
			return Reply{}, errors.New(line.Error)
		}
		return ReplyOf(line.Result), nil
	}}
}
