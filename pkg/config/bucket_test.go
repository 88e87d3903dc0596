package config_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/config"
)

func TestBucketsAsPeopleWriteThem(t *testing.T) {
	const amazon = "s3.amazonaws.com"
	for address, want := range map[string]config.Bucket{
		"s3://shim":                            {Name: "shim", Endpoint: amazon, Region: "eu-west-1"},
		"S3://shim/a//b/?region=us-east-2\r":   {Name: "shim", Prefix: "a/b/", Endpoint: amazon, Region: "us-east-2"},
		"s3://shim?prefix=a/&endpoint=minio:9": {Name: "shim", Prefix: "a/", Endpoint: "minio:9"},
		"s3://key:se%2Fcret@shim?endpoint=http://minio/": {
			Name: "shim", Endpoint: "minio", PlainHTTP: true, AccessKey: "key", SecretKey: "se/cret",
		},
		"s3://shim?endpoint=minio&disable_https=true&use_path_style=true": {
			Name: "shim", Endpoint: "minio", PlainHTTP: true, PathStyle: new(true),
		},
		"file:///srv/my%20blobs/": {Folder: "/srv/my blobs"},
	} {
		equal(t, *mustLoad(t, "SHIM_BLOB_URL="+address, "AWS_REGION=eu-west-1").Bucket, want)
	}
}

func TestABadBucketIsRefusedWithoutItsKey(t *testing.T) {
	for address, advice := range map[string]string{
		"/srv/blobs":                        "file:///srv/blobs",
		"file://srv/blobs":                  "absolute path",
		"azblob://shim":                     "s3://bucket",
		"gs://shim":                         "storage.googleapis.com",
		"s3://key:top/secret@shim":          "percent-encode",
		"s3://key:12/secret@shim":           "percent-encode",
		"s3://minio:9000/shim":              "endpoint=",
		"s3://shim?endpoint=http://host/in": "no path",
		"s3://shim?regoin=eu":               `no parameter "regoin"`,
		"s3://shim?use_path_style=maybe":    "true or false",
	} {
		_, err := load("SHIM_BLOB_FALLBACK_URL=" + address)
		if err == nil || !strings.Contains(err.Error(), advice) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v, want %q and no key", address, err, advice)
		}
	}
}

func TestAmazonsKeysServeEitherTheBucketOrAgents(t *testing.T) {
	const amazons = "amazons-secret"
	for variable, want := range map[string]struct{ bucket, agents string }{
		"LANG=C":                            {bucket: amazons},
		"SHIM_PASS_ENV=AWS_REGION,NPM_*":    {bucket: amazons},
		"CLAUDE_CODE_USE_BEDROCK=1":         {agents: amazons},
		"SHIM_PASS_ENV=AWS*":                {agents: amazons},
		"SHIM_BLOB_SECRET_KEY=buckets-own!": {bucket: "buckets-own!", agents: amazons},
	} {
		s := mustLoad(t, "SHIM_BLOB_URL=s3://shim", "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY="+amazons, variable)
		if forAgents := s.Env["AWS_SECRET_ACCESS_KEY"]; s.Bucket.SecretKey != want.bucket || forAgents != want.agents {
			t.Errorf("with %s the bucket has %q and agents may get %q, want %+v", variable, s.Bucket.SecretKey, forAgents, want)
		}
		if want.bucket != "" && !slices.Contains(s.Secrets(), want.bucket) {
			t.Errorf("with %s the bucket's key is not masked", variable)
		}
	}
}

func TestABucketsFolderIsKeptFromAgents(t *testing.T) {
	if paths := mustLoad(t, "SHIM_BLOB_URL=file:///srv/blobs").SecretPaths(); !slices.Contains(paths, "/srv/blobs") {
		t.Errorf("the secret paths are %v", paths)
	}
}

func FuzzBucketURL(f *testing.F) {
	f.Add("s3://key:secret@shim/prefix?endpoint=http://host:1&use_path_style=1")
	f.Add("file:///srv/blobs")
	f.Fuzz(func(t *testing.T, address string) {
		s, err := load("SHIM_BLOB_URL=" + address)
		if err != nil || s.Bucket == nil {
			return
		}
		if (s.Bucket.Folder == "") == (s.Bucket.Name == "") || slices.Contains(strings.Split(s.Bucket.Prefix, "/"), "..") {
			t.Errorf("%q gave %#v", address, s.Bucket)
		}
	})
}
