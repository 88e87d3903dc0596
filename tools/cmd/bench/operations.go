package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchOperations counts the load on Redis and NATS from a follow-up, from an idle second, and from a second of a long turn.
func benchOperations(t testenv.T, _ options) {
	const (
		turns   = 1000
		seconds = 10
		// sweepTime lets the deletion of old checkpoints count with the turns that caused it.
		sweepTime = 3 * time.Second
	)
	r := rig.New(t).StandIn().Split()
	gateway := r.Gateway()
	r.Worker("claude")
	monitor := newBackendMonitor(t, r.Env)

	postTurn(t, gateway, "claude", "counted", "first")
	atStart := monitor.totals()
	for i := range turns {
		postTurn(t, gateway, "claude", "counted", fmt.Sprint("[[say ok]] ", i))
	}
	time.Sleep(sweepTime)
	afterTurns := monitor.totals()
	time.Sleep(seconds * time.Second)
	afterIdle := monitor.totals()
	postTurn(t, gateway, "claude", "counted", fmt.Sprintf("[[wait %ds]]", seconds))
	afterLongTurn := monitor.totals()

	results := newTable("a gateway and a worker", "a follow-up", "an idle second", "a second of a long turn")
	for _, name := range slices.Sorted(maps.Keys(atStart)) {
		results.addRow(
			name,
			rounded((afterTurns[name]-atStart[name])/turns, 2),
			rounded((afterIdle[name]-afterTurns[name])/seconds, 2),
			rounded((afterLongTurn[name]-afterIdle[name])/seconds, 2),
		)
	}
	results.print(t)
}

// backendMonitor reads Redis's statistics, and counts every message on NATS.
type backendMonitor struct {
	t        testenv.T
	redis    *redis.Client
	nats     *nats.Conn
	received chan *nats.Msg

	messages     int
	syncedWrites int
}

func newBackendMonitor(t testenv.T, env rig.Env) *backendMonitor {
	redisOptions, err := redis.ParseURL(env["SHIM_REDIS_URL"])
	testenv.Must(t, err)
	redisClient := redis.NewClient(redisOptions)
	t.Cleanup(func() { _ = redisClient.Close() })
	natsConn, err := nats.Connect(env["SHIM_NATS_URL"])
	testenv.Must(t, err)
	t.Cleanup(natsConn.Close)
	received := make(chan *nats.Msg, 1<<20)
	_, err = natsConn.ChanSubscribe(">", received)
	testenv.Must(t, err)
	return &backendMonitor{t: t, redis: redisClient, nats: natsConn, received: received}
}

// totals returns the running totals, by the names of the table's rows.
func (m *backendMonitor) totals() map[string]float64 {
	m.countMessages()
	info := m.redis.InfoMap(context.Background(), "commandstats", "cpu", "memory").Val()
	calls := func(command string) float64 { return scanNumber(info["Commandstats"]["cmdstat_"+command], "calls=%f") }
	cpuSeconds := scanNumber(info["CPU"]["used_cpu_sys"], "%f") + scanNumber(info["CPU"]["used_cpu_user"], "%f")
	return map[string]float64{
		"NATS messages":      float64(m.messages),
		"NATS synced writes": float64(m.syncedWrites),
		"Redis commits":      calls("evalsha"),
		"Redis reads":        calls("mget") + calls("zrange") + calls("hmget"),
		"Redis ms of CPU":    1000 * cpuSeconds,
		"Redis kB kept":      scanNumber(info["Memory"]["used_memory"], "%f") / 1000,
	}
}

func (m *backendMonitor) countMessages() {
	testenv.Must(m.t, m.nats.Flush())
	for len(m.received) > 0 {
		message := <-m.received
		m.messages++
		// A listing delivers each chunk's headers under the same subject.
		if strings.HasPrefix(message.Subject, "agentshim.bytes.") && len(message.Data) > 0 {
			m.syncedWrites++
		}
	}
}

// scanNumber returns 0 for an empty text, which is what Redis reports for a command that was never called.
func scanNumber(text, layout string) float64 {
	var value float64
	_, _ = fmt.Sscanf(text, layout, &value)
	return value
}
