package browser

import (
	"slices"
	"strings"
	"sync"

	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
)

// activityLog collects the errors that pages log and the URLs that they request. It is safe for concurrent use.
type activityLog struct {
	mu       sync.Mutex
	errors   []string
	requests []string
	forgiven []string
}

// record takes an event of the DevTools protocol, and ignores the kinds that the log does not collect.
func (l *activityLog) record(event any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		text := e.ExceptionDetails.Text
		if exception := e.ExceptionDetails.Exception; exception != nil {
			text += " " + exception.Description
		}
		l.errors = append(l.errors, text)
	case *cdplog.EventEntryAdded:
		// The console asks whether a conversation exists, and the browser logs the answer "no" as an error.
		isAnswer := strings.Contains(e.Entry.URL, "/api/conversation?") && strings.Contains(e.Entry.Text, "404")
		if e.Entry.Level == "error" && !isAnswer {
			l.errors = append(l.errors, e.Entry.Text+" "+e.Entry.URL)
		}
	case *network.EventRequestWillBeSent:
		l.requests = append(l.requests, e.Request.URL)
	}
}

func (l *activityLog) forgive(part string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgiven = append(l.forgiven, part)
}

func (l *activityLog) errorsSoFar() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.errors), func(logged string) bool {
		return slices.ContainsFunc(l.forgiven, func(part string) bool { return strings.Contains(logged, part) })
	})
}

func (l *activityLog) requestsSoFar() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.requests)
}
