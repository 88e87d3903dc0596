package rig

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"time"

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
func S3(t testenv.T) *S3Server {
	dir := testenv.Dir(t)
	identities := filepath.Join(dir, "identities.json")
	testenv.Write(t, identities, fmt.Sprintf(s3Identities, S3AccessKey, S3ReadOnlyKey, S3SecretKey))
	address := testenv.FreeAddress()
	args := []string{
		"-logtostderr", "server", "-dir", dir, "-ip", "127.0.0.1", "-ip.bind", "127.0.0.1",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=1024",
		"-volume.max=64", "-volume.preStopSeconds=0", "-volume.minFreeSpace=0",
		"-filer.localSocket", filepath.Join(dir, "filer.sock"), "-s3.localSocket", filepath.Join(dir, "s3.sock"),
		"-s3", "-s3.config", identities, "-s3.iam=false", "-s3.port.iceberg=0", "-s3.port", portOf(address),
	}
	for _, port := range strings.Fields("master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port.grpc") {
		args = append(args, "-"+port, portOf(testenv.FreeAddress()))
	}
	server := testenv.Start(t, testenv.Server{Address: address, Path: testenv.Program(t, "weed"), Args: args, Env: []string{"HOME=" + dir}})
	t.Cleanup(server.Kill) // It takes many seconds to stop by itself.

	keys := credentials.NewStaticV4(S3AccessKey, S3SecretKey, "")
	client, err := minio.New(address, &minio.Options{Creds: keys, Region: "us-east-1"})
	testenv.Must(t, err)
	testenv.Must(t, client.MakeBucket(context.Background(), S3Bucket, minio.MakeBucketOptions{}))
	s := &S3Server{Server: server, Client: client, t: t}
	s.WaitWritable()
	return s
}

// WaitWritable waits until the server takes data, which it does a moment after it has begun to listen.
func (s *S3Server) WaitWritable() {
	testenv.Eventually(s.t, time.Minute, "the S3 server takes a write", func() bool {
		_, err := s.Client.PutObject(context.Background(), S3Bucket, "started", strings.NewReader("yes"), 3, minio.PutObjectOptions{})
		return err == nil
	})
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
	for object := range s.Client.ListObjectsIter(context.Background(), S3Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		testenv.Must(s.t, object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
