package budget

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// leastGarbage is how much garbage may always gather, so that a small heap is not collected more often than by default.
const leastGarbage = 32 << 20

// LimitGarbage makes the Go runtime's memory limit follow the budget, for the rest of the process's life.
// It does nothing if GOMEMLIMIT has set a limit.
//
// By default, the runtime lets garbage grow as large as all that is live. That stays so for the rest of the process, which under `serve`
// includes the workers and NATS, but the calls' memory gets only an eighth on top. A fixed limit could not tell these apart,
// and a process that outgrew it would do little else than collect garbage.
func (b *Budget) LimitGarbage() {
	if debug.SetMemoryLimit(-1) == math.MaxInt64 {
		b.followCollections()
	}
}

// followCollections sets the limit now, and again after each collection.
func (b *Budget) followCollections() {
	live, overhead := measureMemory()
	debug.SetMemoryLimit(memoryLimit(live, overhead, b.InUse()))
	// The next collection finds this object unreachable. It holds a pointer, or the runtime might allocate it together with live ones.
	runtime.AddCleanup(new(*Budget), (*Budget).followCollections, b)
}

// memoryLimit takes the live heap, the runtime's other memory, and the calls' part of both.
func memoryLimit(live, overhead, calls int64) int64 {
	garbage := max(live-calls, 0) + min(live+overhead, calls)/8
	return live + overhead + max(garbage, leastGarbage)
}

// measureMemory returns the heap that the last collection found live, and what the runtime uses besides objects, such as stacks.
func measureMemory() (live, overhead int64) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	overhead = int64(samples[1].Value.Uint64())
	for _, sample := range samples[2:] {
		overhead -= int64(sample.Value.Uint64())
	}
	return int64(samples[0].Value.Uint64()), overhead
}
