package main

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/agentshim/agentshim/tools/scripted"
)

// followScript works out what the scripted model would respond, without a request. It fails only if ctx ends.
func followScript(ctx context.Context, entries []entry) (response, error) {
	reply := scripted.Decide(scriptedRequest(entries))
	wait := reply.Wait
	if reply.Stall {
		emitText(reply.Text)
		wait = time.Hour
	}
	select {
	case <-time.After(wait):
	case <-ctx.Done():
		return response{}, ctx.Err()
	}
	next := response{text: reply.Text}
	for _, directive := range reply.Calls {
		next.calls = append(next.calls, call{id: "toolu_" + rand.Text(), command: directive.Rest})
	}
	return next, nil
}

func scriptedRequest(entries []entry) *scripted.Request {
	request := &scripted.Request{}
	for _, e := range entries {
		switch {
		case !e.isPrompt():
			request.Fresh = append(request.Fresh, e.result)
		case !strings.HasPrefix(e.prompt, "[System:"):
			request.Prompts = append(request.Prompts, e.prompt)
			request.Fresh = nil
		}
	}
	return request
}
