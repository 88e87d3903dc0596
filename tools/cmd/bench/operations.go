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

// benchOperations counts what Redis and NATS see of a follow-up, and of the time between turns.
func benchOperations(t testenv.T, _ options) {
	r := rig.New(t).StandIn().Split()
	gateway := r.Gateway()
	r.Worker("claude")
	options, err := redis.ParseURL(r.Env["SHIM_REDIS_URL"])
	testenv.Must(t, err)
	store := redis.NewClient(options)
	defer store.Close()
	bus, err := nats.Connect(r.Env["SHIM_NATS_URL"])
	testenv.Must(t, err)
	defer bus.Close()
	messages := make(chan *nats.Msg, 1<<20)
	_, err = bus.ChanSubscribe(">", messages)
	testenv.Must(t, err)

	totals := map[string]float64{}
	read := func() map[string]float64 {
		testenv.Must(t, bus.Flush())
		for len(messages) > 0 {
			totals["NATS messages"]++
			if strings.HasPrefix((<-messages).Subject, "agentshim.bytes.") {
				totals["NATS synced writes"]++
			}
		}
		info := store.InfoMap(context.Background(), "commandstats", "cpu", "memory").Val()
		number := func(text, layout string) (value float64) {
			_, _ = fmt.Sscanf(text, layout, &value) // what was never called is 0
			return value
		}
		calls := func(command string) float64 { return number(info["Commandstats"]["cmdstat_"+command], "calls=%f") }
		totals["Redis commits"] = calls("evalsha")
		totals["Redis reads"] = calls("mget") + calls("zrange") + calls("hmget")
		totals["Redis ms of CPU"] = 1000 * (number(info["CPU"]["used_cpu_sys"], "%f") + number(info["CPU"]["used_cpu_user"], "%f"))
		totals["Redis kB kept"] = number(info["Memory"]["used_memory"], "%f") / 1000
		return maps.Clone(totals)
	}
	const turns, seconds = 1000, 10
	postTurn(t, gateway, "claude", "counted", "first")
	start := read()
	for i := range turns {
		postTurn(t, gateway, "claude", "counted", fmt.Sprint("[[say ok]] ", i))
	}
	busy := read()
	time.Sleep(seconds * time.Second)
	idle := read()
	postTurn(t, gateway, "claude", "counted", fmt.Sprintf("[[wait %ds]]", seconds))
	running := read()
	rows := []string{"a gateway and a worker\ta follow-up\tan idle second\ta second of a long turn"}
	for _, name := range slices.Sorted(maps.Keys(running)) {
		rows = append(rows, fmt.Sprintf("%s\t%.2f\t%.2f\t%.2f", name, (busy[name]-start[name])/turns, (idle[name]-busy[name])/seconds, (running[name]-idle[name])/seconds))
	}
	report(t, rows...)
}
