package launcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/services/worker/cloud"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
)

const (
	// accessTimeout bounds one check, and so how long the first call of Readiness waits for it.
	accessTimeout  = 5 * time.Second
	accessInterval = 30 * time.Second
)

// accessProblem is the error of a check that has shown that no turn could reach the model. Any other error may be an outage.
type accessProblem string

func (p accessProblem) Error() string { return string(p) }

// accessCheck finds out in the background whether the model can be reached with the worker's credentials.
// The zero value is ready for use.
type accessCheck struct {
	once sync.Once
	// checked closes after the first check, and done after the last.
	checked chan struct{}
	done    chan struct{}
	found   atomic.Pointer[accessProblem]
}

// start calls check at intervals until it returns nil or ctx ends. Only the first call of start has an effect.
func (a *accessCheck) start(ctx context.Context, check func(context.Context) error) {
	a.once.Do(func() {
		a.checked = make(chan struct{})
		a.done = make(chan struct{})
		go func() {
			defer close(a.done)
			passed := a.checkOnce(ctx, check)
			close(a.checked)
			for !passed {
				select {
				case <-time.After(accessInterval):
					passed = a.checkOnce(ctx, check)
				case <-ctx.Done():
					return
				}
			}
		}()
	})
}

// checkOnce records what check has shown. An outage shows nothing, so the last outcome stands.
func (a *accessCheck) checkOnce(ctx context.Context, check func(context.Context) error) (passed bool) {
	ctx, cancel := context.WithTimeout(ctx, accessTimeout)
	defer cancel()
	err := check(ctx)
	if err == nil {
		a.found.Store(nil)
	} else if problem, ok := errors.AsType[accessProblem](err); ok {
		a.found.Store(&problem)
	} else {
		slog.Debug("the model API did not say whether it accepts the credentials", "error", err)
	}
	return err == nil
}

// wait blocks until the first check or ctx has ended. It must follow start.
func (a *accessCheck) wait(ctx context.Context) {
	select {
	case <-a.checked:
	case <-ctx.Done():
	}
}

// problem returns why no turn could reach the model, or "" if no check has shown that.
func (a *accessCheck) problem() string {
	if problem := a.found.Load(); problem != nil {
		return string(*problem)
	}
	return ""
}

// join waits for the checks to end, and keeps any from starting.
func (a *accessCheck) join() {
	a.start(context.Background(), func(context.Context) error { return nil })
	<-a.done
}

func (l *Launcher) startAccessCheck() { l.access.start(l.lifetime, l.checkAccess) }

// checkAccess tries a confined agent's credentials. Under the user isolation, the CLI signs in by itself.
func (l *Launcher) checkAccess(ctx context.Context) error {
	cloudAPI, err := l.cloudAPI()
	switch {
	case err != nil:
		return accessProblem(l.Secrets.String(err.Error()))
	case cloudAPI != nil:
		return l.checkCloud(ctx, cloudAPI)
	}
	return l.checkKey(ctx)
}

func (l *Launcher) checkCloud(ctx context.Context, api *cloud.API) error {
	proxy, err := l.proxy()
	if err != nil || api.CheckPath == "" {
		return err
	}
	return l.explainCloudCheck(api, proxy.CheckCloud(ctx, api.CheckPath))
}

// explainCloudCheck turns the outcome of trying a cloud into that of checkAccess.
func (l *Launcher) explainCloudCheck(api *cloud.API, err error) error {
	switch {
	case errors.Is(err, cloud.ErrNoCredentials), errors.Is(err, keyproxy.ErrRejected):
		return accessProblem(l.Secrets.String(fmt.Sprintf("%v: %s", err, api.Remedy)))
	case errors.Is(err, keyproxy.ErrNoSuchServer) && api.HasCustomURL():
		return l.wrongServer(err, "the cloud's base URL")
	}
	return err
}

func (l *Launcher) checkKey(ctx context.Context) error {
	api := l.Agent.API
	if !l.host.Confined() || len(l.host.Pick(api.Keys...)) == 0 || l.modelURL() == "" {
		return nil
	}
	proxy, err := l.proxy()
	if err != nil {
		return accessProblem(fmt.Sprintf("%s: %v", api.URL, err))
	}
	if api.KeyCheck == nil {
		return nil
	}
	env := map[string]string{}
	maps.Copy(env, l.agentConfig().Env)
	maps.Copy(env, l.host.Env)
	check := api.KeyCheck(env)
	if check.Variable == "" {
		return nil
	}
	return l.explainKeyCheck(check.Variable, proxy.CheckKey(ctx, check))
}

// explainKeyCheck turns the outcome of trying the key in a variable into that of checkAccess.
func (l *Launcher) explainKeyCheck(variable string, err error) error {
	api := l.Agent.API
	// If the default address fails, that is an outage.
	isCustomURL := strings.TrimRight(l.modelURL(), "/") != api.DefaultURL
	switch {
	case errors.Is(err, keyproxy.ErrRejected):
		return accessProblem(fmt.Sprintf("%v: set %s to a key that works", err, variable))
	case errors.Is(err, keyproxy.ErrNoSuchServer) && isCustomURL:
		return l.wrongServer(err, api.URL)
	case errors.Is(err, keyproxy.ErrNoModelList) && isCustomURL && hostOf(l.modelURL()) == hostOf(api.DefaultURL):
		return accessProblem(fmt.Sprintf("%s has a wrong path: set it to %s, or unset it", api.URL, api.DefaultURL))
	case errors.Is(err, keyproxy.ErrNoModelList):
		return nil
	}
	return err
}

func (l *Launcher) wrongServer(cause error, setting string) accessProblem {
	const advice = "%v: correct %s, or name the server's certificate authority in SSL_CERT_FILE"
	return accessProblem(l.Secrets.String(fmt.Sprintf(advice, cause, setting)))
}

func hostOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Host
}
