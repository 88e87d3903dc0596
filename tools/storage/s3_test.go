// Package storage_test tests buckets on a real S3 server, and moves, backups and restores with the real binary.
package storage_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/blob/bucket"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
)

// TestOnAnS3Server shares one server, which takes seconds to start. Each test has a prefix of its own.
func TestOnAnS3Server(t *testing.T) {
	t.Parallel()
	server := rig.S3(t)
	for name, test := range map[string]func(*testing.T, *rig.S3Server){
		"the store passes the suite":                          testSuite,
		"a listing goes through every page":                   testLongListing,
		"an abandoned writer leaves nothing behind its owner": testAbandonedWriter,
		"failures that pass are not seen":                     testPassingFailures,
		"only a missing object is damage":                     testLastingFailures,
		"a bucket that cannot work is refused at start":       testRefusals,
		"readiness follows the bucket":                        testReadiness,
		"a turn waits out an outage":                          testOutage,
		"an install moves to a bucket and back":               testMoveThereAndBack,
		"a backup under load goes from serve to a bucket":     testBackupUnderLoad,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

func openBucket(t *testing.T, env rig.Env) *bucket.Bucket {
	settings, err := config.Load(env)
	testenv.Must(t, err)
	opened, err := bucket.Open(*settings.Bucket)
	testenv.Must(t, err)
	t.Cleanup(opened.Close)
	return opened
}

func openStore(t *testing.T, env rig.Env) *chunk.Store {
	return chunk.NewStore(chunk.Unguarded{}, openBucket(t, env))
}

// proxied returns the settings for a prefix behind a proxy. A request is passed on unless intercept reports that it has answered.
func proxied(t *testing.T, server *rig.S3Server, prefix string, intercept func(http.ResponseWriter, *http.Request) bool) rig.Env {
	passOn := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Address})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			passOn.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	return server.Env(prefix).With(rig.Env{"SHIM_BLOB_URL": strings.Replace(server.URL(prefix), "http://"+server.Address, proxy.URL, 1)})
}

// refuse answers as S3 does.
func refuse(w http.ResponseWriter, status int, code string) bool {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Refused.</Message></Error>", code)
	return true
}

func testSuite(t *testing.T, server *rig.S3Server) {
	blobtest.Run(t, openStore(t, server.Env("suite")), chunk.Size)
}

func testLongListing(t *testing.T, server *rig.S3Server) {
	const chunks = 1001 // A page has 1,000 keys.
	place := openBucket(t, server.Env("long"))
	sink := place.Create(t.Context(), "owner")
	for range chunks {
		testenv.Must(t, sink.Add(nil))
	}
	_, err := sink.Finish()
	testenv.Must(t, err)
	// Chunks names each once. SeaweedFS 4.09 repeats keys on a later page.
	ids, err := chunk.NewStore(chunk.Unguarded{}, place).Chunks(t.Context())
	testenv.Must(t, err)
	rig.Equal(t, len(ids), chunks)
}

func testAbandonedWriter(t *testing.T, server *rig.S3Server) {
	store := openStore(t, server.Env("abandoned"))
	_, err := store.Create(t.Context(), "owner").Write(blobtest.Noise(12*chunk.Size + 1)) // That is more than a part of an upload.
	testenv.Must(t, err)
	testenv.Eventually(t, patience, "its whole chunks are stored", func() bool { return len(server.Objects("abandoned/")) == 12 })

	testenv.Must(t, store.Delete(t.Context(), "owner"))
	rig.Equal(t, server.Objects("abandoned/"), nil)
	uploads, err := minio.Core{Client: server.Client}.ListMultipartUploads(t.Context(), rig.S3Bucket, "abandoned/", "", "", "", 10)
	testenv.Must(t, err)
	rig.Equal(t, len(uploads.Uploads), 0)
}

func testPassingFailures(t *testing.T, server *rig.S3Server) {
	server.WaitUntilWarm()
	var puts, gets atomic.Int32
	store := openStore(t, proxied(t, server, "passing", func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.Method == http.MethodPut && puts.Add(1) == 1:
			return refuse(w, http.StatusServiceUnavailable, "SlowDown")
		case r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/owner/") && gets.Add(1) == 1:
			w.Header().Set("Content-Length", fmt.Sprint(chunk.Size))
			w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
			_, _ = io.WriteString(w, "and then the connection breaks")
			return true
		}
		return false
	}))
	content := blobtest.Noise(2 * chunk.Size)
	ref, err := blob.Write(t.Context(), store, "owner", content)
	testenv.Must(t, err)
	read, err := blob.Read(t.Context(), store, ref)
	testenv.Must(t, err)
	rig.Equal(t, bytes.Equal(read, content), true)
	rig.Equal(t, []int32{puts.Load(), gets.Load()}, []int32{3, 3})
}

func testLastingFailures(t *testing.T, server *rig.S3Server) {
	ref, err := blob.Write(t.Context(), openStore(t, server.Env("lasting")), "owner", []byte("content"))
	testenv.Must(t, err)
	for name, test := range map[string]struct {
		env  rig.Env
		want error
	}{
		"no object":    {rig.Env{"SHIM_BLOB_URL": server.URL("lasting-other")}, blob.ErrDamaged},
		"no bucket":    {rig.Env{"SHIM_BLOB_URL": "s3://missing/lasting?endpoint=http://" + server.Address}, blob.ErrUnreachable},
		"a wrong key":  {rig.Env{"SHIM_BLOB_SECRET_KEY": "wrong"}, blob.ErrUnreachable},
		"no TLS there": {rig.Env{"SHIM_BLOB_URL": "s3://agentshim/lasting?endpoint=https://" + server.Address}, blob.ErrUnreachable},
	} {
		_, err := blob.Read(t.Context(), openStore(t, server.Env("lasting").With(test.env)), ref)
		if !errors.Is(err, test.want) || errors.Is(err, blob.ErrDamaged) && errors.Is(err, blob.ErrUnreachable) {
			t.Errorf("with %s, Read gave %v, want %v", name, err, test.want)
		}
	}
}
