package unattended_test

import (
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestAWebhookIsToldWhenAJobWaitsAndWhenItEnds(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t)
	client := rig.New(t).StandIn().Serve(hook.settings()).Client()
	talk := client.Talk("claude", rig.Args{"notify_url": hook.url + "/a?b=c", "interactive": true})

	waiting := talk.Send(rig.Question("Which?"))
	var asked, ended api.Notification
	first := hook.next(&asked)
	rig.Equal(t, []any{asked.Type, asked.Data.JobID, asked.Data.Input}, []any{"job.waiting", waiting.JobID, waiting.Input})

	client.Reply(waiting, rig.Args{"answer": "[[shell touch made]]"})
	second := hook.next(&ended)
	rig.Equal(t, []any{ended.Type, ended.Data.ContextID, ended.Data.ChangedFiles},
		[]any{"job.completed", waiting.ContextID, []string{"made"}})
	rig.Equal(t, first.Get("Webhook-Id") == second.Get("Webhook-Id"), false)

	client.Call("kill_job", rig.Args{"job_id": talk.Send("[[wait 1h]]", rig.Args{"wait_s": 0}).JobID})
	hook.next(&ended)
	rig.Equal(t, []any{ended.Type, ended.Data.KilledByUser}, []any{"job.failed", true})
}

func TestAPostOutlivesItsGatewayAndAnOutageOfItsReceiver(t *testing.T) { postThroughOutage(t, 0) }

func TestSlowAReceiverThatIsDownForAMinuteGetsItsPost(t *testing.T) {
	postThroughOutage(t, time.Minute)
}

func postThroughOutage(t *testing.T, outage time.Duration) {
	t.Parallel()
	hook := newReceiver(t)
	hook.status.Store(http.StatusBadGateway)
	r := rig.New(t).StandIn().Split()
	r.Env = r.Env.With(hook.settings(), rig.Env{"SHIM_LEASE_S": "2"})
	r.Worker("claude")
	first := r.Gateway()
	done := first.Client().Talk("claude").Say("hello", rig.Args{"notify_url": hook.url})
	hook.awaitRequests(2)
	first.Kill()
	r.Gateway()
	r.Gateway()
	time.Sleep(outage)
	hook.status.Store(http.StatusOK)

	var ended api.Notification
	hook.next(&ended)
	rig.Equal(t, ended.Data.JobID, done.JobID)
	time.Sleep(3 * time.Second) // This is longer than a lease.
	rig.Equal(t, len(hook.posts), 0)
}

func TestNoConnectionIsMadeToAnAddressOffTheList(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer listener.Close()
	var wasReached atomic.Bool
	go func() {
		if conn, err := listener.Accept(); err == nil {
			wasReached.Store(true)
			_ = conn.Close()
		}
	}()
	offTheList := "http://" + listener.Addr().String() + "/hooks"
	hook := newReceiver(t)
	hook.status.Store(http.StatusTemporaryRedirect)
	client := rig.New(t).StandIn().Serve(hook.settings()).Client()

	client.Refuses("send_message", rig.Args{"agent": "claude", "text": "hello", "notify_url": offTheList}, "none of SHIM_NOTIFY_URLS")
	client.Talk("claude").Say("hello", rig.Args{"notify_url": hook.url + "?to=" + url.QueryEscape(offTheList)})
	hook.awaitRequests(2)
	rig.Equal(t, wasReached.Load(), false)
}

func TestA2APushNotificationsGoThroughTheSameOutbox(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t)
	serve := rig.New(t).StandIn().Serve(hook.settings())
	rig.Contains(t, rig.Get(serve.URL+"/agents/claude/.well-known/agent-card.json"), `"pushNotifications":true`)
	endpoint := a2a.NewAgentInterface(serve.URL+"/agents/claude", a2a.TransportProtocolJSONRPC)
	transport := a2aclient.WithJSONRPCTransport(rig.HTTPClient(http.Header{"Authorization": {"Bearer " + rig.Token}}))
	client, err := a2aclient.NewFromEndpoints(t.Context(), []*a2a.AgentInterface{endpoint}, transport)
	testenv.Must(t, err)

	message := a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(rig.Question("Which?")))
	message.Metadata = rig.Args{"interactive": true}
	inline := &a2a.PushConfig{ID: "first", URL: hook.url, Token: "one"}
	request := &a2a.SendMessageRequest{Message: message, Config: &a2a.SendMessageConfig{PushConfig: inline}}
	sent, err := client.SendMessage(t.Context(), request)
	testenv.Must(t, err)
	id := sent.TaskInfo().TaskID
	var news a2a.StreamResponse
	rig.Equal(t, hook.next(&news).Get("A2A-Notification-Token"), "one")
	rig.Equal(t, news.Event.(*a2a.TaskStatusUpdateEvent).Status.State, a2a.TaskStateInputRequired)

	if _, err := client.CreateTaskPushConfig(t.Context(), &a2a.PushConfig{TaskID: id, URL: hook.url + "-other"}); err == nil {
		t.Error("an address off the list was accepted")
	}
	login := &a2a.PushAuthInfo{Scheme: "Bearer", Credentials: "two"}
	added, err := client.CreateTaskPushConfig(t.Context(), &a2a.PushConfig{TaskID: id, URL: hook.url, Auth: login})
	testenv.Must(t, err)
	testenv.Must(t, client.DeleteTaskPushConfig(t.Context(), &a2a.DeleteTaskPushConfigRequest{TaskID: id, ID: "first"}))
	listed, err := client.ListTaskPushConfigs(t.Context(), &a2a.ListTaskPushConfigRequest{TaskID: id})
	testenv.Must(t, err)
	rig.Equal(t, listed, []*a2a.PushConfig{added})

	_, err = client.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: id})
	testenv.Must(t, err)
	rig.Equal(t, hook.next(&news).Get("Authorization"), "Bearer two")
	rig.Equal(t, news.Event.(*a2a.TaskStatusUpdateEvent).Status.State, a2a.TaskStateCanceled)
}
