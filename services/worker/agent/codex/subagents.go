package codex

import "github.com/agentshim/agentshim/pkg/job"

// subagents follows the other threads of a process, each of which is a sub-agent. The zero value is ready for use.
type subagents struct {
	usage map[string]*threadUsage
	// running has the threads that are in a turn of their own.
	running map[string]bool
}

// onNotification takes one of another thread's, and returns what that thread has spent since its last.
func (s *subagents) onNotification(method string, params *messageParams) job.Usage {
	if s.usage == nil {
		s.usage = map[string]*threadUsage{}
		s.running = map[string]bool{}
	}
	id := params.ThreadID
	switch method {
	case "turn/started":
		s.running[id] = true
	case "turn/completed":
		delete(s.running, id)
	case "thread/tokenUsage/updated":
		if s.usage[id] == nil {
			s.usage[id] = &threadUsage{}
		}
		return s.usage[id].update(params.TokenUsage)
	}
	return job.Usage{}
}
