package auth

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	// Anyone can send a bad token, so each cause gets logBurst lines at once, and then one in each logInterval.
	logBurst    = 5
	logInterval = 10 * time.Second

	maxDetailChars = 500
)

// refusal says why a token or a sign-in was refused. The caller is told only the answer, and the log gets the rest.
type refusal struct {
	answer error
	// cause and remedy are fixed texts.
	cause  string
	remedy string
	// detail may hold what a stranger has sent. It never holds a token.
	detail string
}

func (r *refusal) Error() string { return r.answer.Error() }
func (r *refusal) Unwrap() error { return r.answer }

// refusalLog writes refusals to the log, and to the audit log. Each cause has its own limit, so a flood of one kind hides no other.
// It is safe for concurrent use, and its zero value is ready.
type refusalLog struct {
	// toAudit may be nil.
	toAudit func(context.Context, audit.RefusedToken)

	mu      sync.Mutex
	byCause map[string]*causeLimit
}

type causeLimit struct {
	limiter *rate.Limiter
	// skipped counts the refusals since the last line.
	skipped int
}

// record logs err if it is a refusal. who is zero unless the request's token has been verified.
func (l *refusalLog) record(r *http.Request, who Identity, err error) {
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		return
	}
	skipped, allowed := l.admit(refused.cause)
	if !allowed {
		return
	}
	attributes := []any{"cause", refused.cause, "remedy", refused.remedy}
	if refused.detail != "" {
		attributes = append(attributes, "detail", job.OneLine(refused.detail, maxDetailChars))
	}
	if skipped > 0 {
		attributes = append(attributes, "skipped", skipped)
	}
	slog.WarnContext(r.Context(), "a caller was refused", attributes...)
	if l.toAudit != nil {
		l.toAudit(r.Context(), audit.RefusedToken{
			Cause:      refused.cause,
			Remote:     r.RemoteAddr, // not X-Forwarded-For, which anyone can write
			CallerID:   who.Subject,
			CallerName: who.Name,
			Skipped:    skipped,
		})
	}
}

// admit reports whether a cause may have a line now, and if so, how many of its refusals have had none.
func (l *refusalLog) admit(cause string) (skipped int, allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byCause == nil {
		l.byCause = map[string]*causeLimit{}
	}
	limit := l.byCause[cause]
	if limit == nil {
		limit = &causeLimit{limiter: rate.NewLimiter(rate.Every(logInterval), logBurst)}
		l.byCause[cause] = limit
	}
	if !limit.limiter.Allow() {
		limit.skipped++
		return 0, false
	}
	skipped = limit.skipped
	limit.skipped = 0
	return skipped, true
}
