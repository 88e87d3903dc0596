package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/agentshim/agentshim/internal/testenv"
)

// These are the bucket and the keys of every S3 server that this package starts. ReadOnlyKey has S3SecretKey too.
const (
	S3Bucket      = "agentshim"
	S3AccessKey   = "test-access-key"
	S3ReadOnlyKey = "test-read-only-key"
	S3SecretKey   = "test-secret-key/+"
)

const s3Identities = `{"identities": [
	{"name": "admin", "credentials": [{"accessKey": %[1]q, "secretKey": %[3]q}], "actions": ["Admin", "Read", "List", "Write"]},
	{"name": "reader", "credentials": [{"accessKey": %[2]q, "secretKey": %[3]q}], "actions": ["Read", "List"]}
]}`

// S3Server is SeaweedFS, with one empty bucket.
type S3Server struct {
	*testenv.Server
	Client *minio.Client
	t      testenv.T
}

// S3 starts an S3 server that listens only on loopback, requires keys, and reports to nobody.
// Until 15 s after its start, SeaweedFS 4.18 holds up every write but the first: see WaitUntilWarm.
func S3(t testenv.T) *S3Server {
	dir := testenv.Dir(t)
	identities := filepath.Join(dir, "identities.json")
	testenv.Write(t, identities, fmt.Sprintf(s3Identities, S3AccessKey, S3ReadOnlyKey, S3SecretKey))
	address := testenv.FreeAddress()
	args := []string{
		"-logtostderr", "server", "-dir", dir, "-ip", "127.0.0.1", "-ip.bind", "127.0.0.1",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=8192",
		"-volume.max=64", "-volume.preStopSeconds=0", "-volume.minFreeSpace=0",
		"-filer.localSocket", filepath.Join(dir, "filer.sock"), "-s3.localSocket", filepath.Join(dir, "s3.sock"),
		"-s3", "-s3.config", identities, "-s3.iam=false", "-s3.port.iceberg=0", "-s3.port", portOf(address),
	}
	for _, part := range []string{"master", "volume", "filer"} {
		args = append(args, "-"+part+".port", portOf(testenv.FreeAddress()))
	}
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		port := portOf(testenv.FreeAddress())
		args = append(args, "-"+part+".port.grpc", port)
		t.Cleanup(func() { _ = os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + port + ".sock") }) // No flag moves this socket.
	}
	server := testenv.Start(t, testenv.Server{Address: address, Path: testenv.Program(t, "weed"), Args: args, Env: []string{"HOME=" + dir}})
	t.Cleanup(server.Kill) // It takes many seconds to stop by itself.

	keys := credentials.NewStaticV4(S3AccessKey, S3SecretKey, "")
	client, err := minio.New(address, &minio.Options{Creds: keys, Region: "us-east-1"})
	testenv.Must(t, err)
	testenv.Must(t, client.MakeBucket(context.Background(), S3Bucket, minio.MakeBucketOptions{}))
	return &S3Server{Server: server, Client: client, t: t}
}

// WaitUntilWarm returns once writes go through at once. Only a test that counts or times requests needs it.
func (s *S3Server) WaitUntilWarm() {
	for range 2 {
		_, err := s.Client.PutObject(context.Background(), S3Bucket, "warm", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		testenv.Must(s.t, err)
	}
}

// URL returns a value for SHIM_BLOB_URL, without the keys. Each prefix is as good as a bucket of its own.
func (s *S3Server) URL(prefix string) string {
	return "s3://" + S3Bucket + "/" + prefix + "?endpoint=http://" + s.Address
}

// Env returns the settings for a bucket under that prefix.
func (s *S3Server) Env(prefix string) Env {
	return Env{"SHIM_BLOB_URL": s.URL(prefix), "SHIM_BLOB_ACCESS_KEY": S3AccessKey, "SHIM_BLOB_SECRET_KEY": S3SecretKey}
}

// Objects returns the keys under a prefix.
func (s *S3Server) Objects(prefix string) []string {
	var keys []string
	options := minio.ListObjectsOptions{Prefix: prefix, Recursive: true}
	for object := range s.Client.ListObjectsIter(context.Background(), S3Bucket, options) {
		testenv.Must(s.t, object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
