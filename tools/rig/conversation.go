package rig

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

// apiTurn lets Turn embed api.Turn under another name, so that turn.Turn is still the turn's number.
type apiTurn = api.Turn

// Turn is the result of send_message. Its own fields replace those of api.Turn that are awkward to compare.
type Turn struct {
	apiTurn
	// SessionID and RawError are empty where the result has null.
	SessionID        string `json:"sessionId"`
	RawError         string `json:"rawError"`
	StructuredOutput any    `json:"structuredOutput"`
}

// Want checks the state, and that the error starts with the prefix. An empty prefix means that there must be no error.
func (turn Turn) Want(t testenv.T, state, errorPrefix string) {
	t.Helper()
	if turn.State != state || !strings.HasPrefix(turn.RawError, errorPrefix) || errorPrefix == "" && turn.RawError != "" {
		t.Fatalf("the turn is %s (%.600s) with output %.300q, want %s (%s)", turn.State, turn.RawError, turn.Output, state, errorPrefix)
	}
}

// Conversation sends messages with the same context_id.
type Conversation struct {
	Client *Client
	// Args go with every message.
	Args Args
}

// Talk begins a conversation under a new name.
func (c *Client) Talk(agent string, args ...Args) *Conversation {
	return &Conversation{Client: c, Args: merge(Args{"agent": agent, "context_id": job.NewToken()}, args...)}
}

// Via returns the same conversation through another client.
func (c *Conversation) Via(client *Client) *Conversation {
	return &Conversation{Client: client, Args: c.Args}
}

func (c *Conversation) messageArgs(text string, args []Args) Args {
	all := merge(c.Args, args...)
	all["text"] = text
	return all
}

// Send sends a message, and returns its turn in whatever state that ends.
func (c *Conversation) Send(text string, args ...Args) Turn {
	c.Client.T.Helper()
	var turn Turn
	c.Client.Decode("send_message", c.messageArgs(text, args), &turn)
	return turn
}

// Go sends a message in the background. If the protocol fails, the turn has the state "broken".
func (c *Conversation) Go(text string, args ...Args) <-chan Turn {
	done := make(chan Turn, 1)
	go func() {
		var turn Turn
		reply, err := c.Client.Try(context.Background(), "send_message", c.messageArgs(text, args))
		if err == nil {
			err = json.Unmarshal([]byte(reply.Text), &turn)
		}
		if err != nil {
			turn = Turn{RawError: err.Error()}
			turn.State = "broken"
			turn.Output = reply.Text
		}
		done <- turn
	}()
	return done
}

// Say sends a message that must complete without an error.
func (c *Conversation) Say(text string, args ...Args) Turn {
	c.Client.T.Helper()
	turn := c.Send(text, args...)
	turn.Want(c.Client.T, "completed", "")
	return turn
}

// Recalls checks that the model finds exactly these notes in the conversation.
func (c *Conversation) Recalls(notes string, args ...Args) Turn {
	c.Client.T.Helper()
	turn := c.Say("[[recall]]", args...)
	if want := "You told me: " + notes; turn.Output != want {
		c.Client.T.Fatalf("the answer is %q, want %q", turn.Output, want)
	}
	return turn
}
