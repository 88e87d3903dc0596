// Package upgrade_test checks the upgrade from the last release: that all it has stored opens whole,
// and that its processes can run beside today's.
//
// The folders in testdata were written by the released binary. write-golden.sh writes them again.
package upgrade_test

import (
	"flag"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

var update = flag.Bool("update", false, "replace testdata with what TestSlowFreshData has the release write")

// layout is one way in which the release leaves its data behind.
type layout struct {
	name string
	// write runs the release, and leaves its data in dir.
	write func(t *testing.T, dir string)
	// open returns a deployment on the data in dir, which it may change.
	open func(r *rig.Rig, dir string) deployment
	// interrupted says that the release died with a job running and another waiting.
	interrupted bool
}

var layouts = []layout{
	{name: "serve-stopped", write: writeStoppedServe, open: openServe},
	{name: "serve-killed", write: writeKilledServe, open: openServe, interrupted: true},
	{name: "redis-and-nats", write: writeRedisAndNATS, open: openRedisAndNATS},
}

// A golden folder holds these two files.
const (
	dataFile    = "data.tar.gz"
	answersFile = "answers.json"
)

// golden is what the release answered about the data that it had stored.
type golden struct {
	// Day is the day under which the usage is stored.
	Day     string  `json:"day"`
	Answers answers `json:"answers"`
}

func TestGoldenDataOfTheReleaseOpensWhole(t *testing.T) {
	for _, l := range layouts {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			checkUpgrade(t, l, filepath.Join("testdata", l.name))
		})
	}
}

func TestSlowFreshDataOfTheReleaseOpensWhole(t *testing.T) {
	for _, l := range layouts {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			folder := testenv.Dir(t)
			if *update {
				folder = filepath.Join("testdata", l.name)
			}
			writeGolden(t, l, folder)
			checkUpgrade(t, l, folder)
		})
	}
}

// writeGolden fills a golden folder. The answers come from a copy of the data, since opening it changes it.
func writeGolden(t *testing.T, l layout, folder string) {
	day := dayWithTimeLeft()
	dir := testenv.Dir(t)
	l.write(t, dir)
	pack(t, dir, filepath.Join(folder, dataFile))

	copied := unpack(t, filepath.Join(folder, dataFile))
	r := newRig(t, copied)
	released := l.open(r, copied).start(r.Released().With(noRescue))
	writeJSON(t, filepath.Join(folder, answersFile), golden{Day: day, Answers: readEverything(t, released)})
}

// checkUpgrade opens a golden folder's data with today's binary.
func checkUpgrade(t *testing.T, l layout, folder string) {
	var want golden
	readJSON(t, filepath.Join(folder, answersFile), &want)
	dir := unpack(t, filepath.Join(folder, dataFile))
	moveUsage(t, dir, want.Day, today())
	r := newRig(t, dir)
	d := l.open(r, dir)

	wantSameAnswers(t, readEverything(t, d.start(noRescue)), want.Answers)
	d.stop()

	client := d.start(nil).Client()
	if l.interrupted {
		checkInterruptedJobs(t, client)
	}
	continueHistory(t, client, dir)
	d.stop()

	d.loseWorkerDisk()
	checkContinuedHistory(t, d.start(nil).Client(), dir)
}

// noRescue holds back the sweeper, which waits for half a lease after it starts.
// Unfinished jobs then stay as they were stored while the answers are read.
var noRescue = rig.Env{"SHIM_LEASE_S": "3600"}

func today() string { return time.Now().UTC().Format(time.DateOnly) }

// dayWithTimeLeft returns today. It first waits for midnight if that is near, so that all usage falls on one day.
func dayWithTimeLeft() string {
	const margin = 5 * time.Minute
	untilMidnight := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour))
	if untilMidnight < margin {
		time.Sleep(untilMidnight)
	}
	return today()
}
