package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

const maxReceiverFieldChars = 4096

// checkNotifyURL accepts an empty address.
func checkNotifyURL(conn Connection, name, address string) error {
	if address == "" {
		return nil
	}
	if conn.Client.Profile != "" {
		return fmt.Errorf("%s needs a server that stays up: run `agentshim serve`, and set SHIM_URL", name)
	}
	if err := conn.Settings.CheckNotifyURL(address); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func checkReceivers(conn Connection, receivers ...job.Receiver) error {
	var errs []error
	for _, r := range receivers {
		errs = append(errs, checkNotifyURL(conn, "the push notification's url", cmp.Or(r.URL, " ")), checkID(conn.Settings, "id", r.ID))
		headers := r.Token + r.Scheme + r.Credentials
		if len(headers) > maxReceiverFieldChars || strings.ContainsFunc(headers, func(r rune) bool { return r < ' ' || r > '~' }) {
			errs = append(errs, fmt.Errorf("a token and credentials must be printable ASCII, of %d characters together",
				maxReceiverFieldChars))
		}
	}
	return errors.Join(errs...)
}

// CheckOwner fails unless a job that Find has returned is the caller's own. Its receivers have that caller's credentials.
func (s *Jobs) CheckOwner(conn Connection, j *job.Job) error {
	if j.Conversation.Caller != conn.Caller.ID {
		return job.Errorf(job.ForbiddenPermission, "only %s, who started job %s, may see or change who is told of it", j.CallerName, j.ID)
	}
	return nil
}

// AddReceiver has one more address told of a job's news, in place of any with the same ID.
func (s *Jobs) AddReceiver(ctx context.Context, conn Connection, j *job.Job, receiver job.Receiver) error {
	if err := cmp.Or(s.CheckOwner(conn, j), checkReceivers(conn, receiver)); err != nil {
		return err
	}
	return s.broker.SetReceiver(ctx, j.ID, receiver)
}

// RemoveReceiver does nothing if the job has none with that ID.
func (s *Jobs) RemoveReceiver(ctx context.Context, conn Connection, j *job.Job, id string) error {
	if err := s.CheckOwner(conn, j); err != nil {
		return err
	}
	return s.broker.SetReceiver(ctx, j.ID, job.Receiver{ID: id})
}

// NotificationOf returns what a job's notify_url is told, for a job that has ended or waits.
func NotificationOf(settings *config.Settings, j *job.Job) api.Notification {
	kind := "job.waiting"
	if j.State == job.Completed {
		kind = "job.completed"
	} else if j.State.Final() {
		kind = "job.failed"
	}
	conn := Connection{Caller: &Caller{ID: j.Conversation.Caller}, Settings: settings}
	return api.Notification{Type: kind, Timestamp: job.Timestamp(j.ChangedAt()), Data: statusOf(conn, j, job.Progress{})}
}
