package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Bucket says where a bucket is. Either Folder is set, or the other fields are.
type Bucket struct {
	// Folder is the absolute path of a file:// bucket.
	Folder string

	Name string
	// Prefix starts each key. It is empty, or ends in a slash.
	Prefix string
	// Endpoint is HOST or HOST:PORT. Region may be empty, and the server is then asked for it.
	Endpoint, Region string
	// PlainHTTP turns TLS off.
	PlainHTTP bool
	// PathStyle says whether the bucket's name goes in the path, and not in the host. If it is nil, that follows the endpoint.
	PathStyle *bool

	AccessKey, SecretKey, SessionToken string
}

// String returns the bucket's address, without its keys.
func (b Bucket) String() string {
	if b.Folder != "" {
		return "file://" + filepath.ToSlash(b.Folder)
	}
	address := "s3://" + path.Join(b.Name, b.Prefix)
	if b.Endpoint != amazonEndpoint {
		address += " at " + b.Endpoint
	}
	return address
}

const amazonEndpoint = "s3.amazonaws.com"

// loadBuckets sets Bucket and FallbackBucket from their URLs.
func (s *Settings) loadBuckets() error {
	var homeErr, fallbackErr error
	s.Bucket, homeErr = s.loadBucket("SHIM_BLOB_URL", s.BlobURL)
	s.FallbackBucket, fallbackErr = s.loadBucket("SHIM_BLOB_FALLBACK_URL", s.BlobFallbackURL)
	return errors.Join(homeErr, fallbackErr)
}

func (s *Settings) loadBucket(setting, address string) (*Bucket, error) {
	if address == "" {
		return nil, nil
	}
	bucket, err := s.parseBucket(address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	if bucket.Folder != "" {
		s.SecretFiles = append(s.SecretFiles, bucket.Folder)
	} else if bucket.AccessKey == "" {
		s.takeAmazonKeys()
		bucket.AccessKey = s.Env["SHIM_BLOB_ACCESS_KEY"]
		bucket.SecretKey = s.Env["SHIM_BLOB_SECRET_KEY"]
		bucket.SessionToken = s.Env["SHIM_BLOB_SESSION_TOKEN"]
	}
	return &bucket, nil
}

// parseBucket never quotes the address, which may hold a key.
func (s *Settings) parseBucket(address string) (Bucket, error) {
	const forms = "write it like s3://bucket/prefix?region=eu-west-1 or file:///srv/blobs"
	parsed, err := url.Parse(address)
	if err != nil {
		return Bucket{}, errors.New(forms + ", and percent-encode special characters in a key")
	}
	switch parsed.Scheme {
	case "s3":
		return parseS3(parsed, cmp.Or(s.Env["AWS_REGION"], s.Env["AWS_DEFAULT_REGION"]))
	case "file":
		return parseFolder(parsed)
	case "gs":
		return Bucket{}, errors.New("reach Cloud Storage with an HMAC key, as s3://bucket?endpoint=https://storage.googleapis.com")
	}
	return Bucket{}, errors.New(forms)
}

func parseFolder(parsed *url.URL) (Bucket, error) {
	folder := filepath.FromSlash(parsed.Path)
	if len(folder) > 1 && filepath.IsAbs(folder[1:]) {
		folder = folder[1:] // On Windows, the URL has a slash before the drive.
	}
	if parsed.Host != "" && parsed.Host != "localhost" || !filepath.IsAbs(folder) || parsed.RawQuery != "" || parsed.Fragment != "" {
		return Bucket{}, errors.New("give an absolute path after two slashes, such as file:///srv/blobs, and percent-encode ? and # in it")
	}
	return Bucket{Folder: filepath.Clean(folder)}, nil
}

func parseS3(parsed *url.URL, amazonRegion string) (Bucket, error) {
	query, err := url.ParseQuery(parsed.RawQuery)
	if err != nil || parsed.Host == "" || strings.Contains(parsed.Host, ":") || strings.Contains(parsed.Path, "@") {
		return Bucket{}, errors.New("write it like s3://bucket/prefix?endpoint=https://host:port, " +
			"and percent-encode special characters in a key")
	}
	bucket := Bucket{Name: parsed.Host, Endpoint: amazonEndpoint, Region: query.Get("region"), AccessKey: parsed.User.Username()}
	bucket.SecretKey, _ = parsed.User.Password()
	if prefix := strings.Trim(path.Join("/", parsed.Path, query.Get("prefix")), "/"); prefix != "" {
		bucket.Prefix = prefix + "/"
	}
	for name := range query {
		if err := bucket.setOption(name, query.Get(name)); err != nil {
			return Bucket{}, err
		}
	}
	if bucket.Endpoint == amazonEndpoint {
		bucket.Region = cmp.Or(bucket.Region, amazonRegion)
	}
	return bucket, nil
}

// setOption takes a parameter of an s3:// URL, under the names that the Go CDK's URLs have made common.
func (b *Bucket) setOption(name, value string) error {
	switch name {
	case "region", "prefix":
		return nil
	case "endpoint":
		return b.setEndpoint(value)
	case "use_path_style", "s3ForcePathStyle", "disable_https":
	default:
		return fmt.Errorf("it has no parameter %q: use endpoint, region, prefix, use_path_style or disable_https", name)
	}
	isOn, err := strconv.ParseBool(value)
	if err != nil {
		return fmt.Errorf("its %s must be true or false", name)
	}
	if name == "disable_https" {
		b.PlainHTTP = b.PlainHTTP || isOn
	} else {
		b.PathStyle = &isOn
	}
	return nil
}

func (b *Bucket) setEndpoint(address string) error {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || !isPlainHTTPURL(address) || strings.Trim(parsed.Path, "/") != "" {
		return errors.New("its endpoint must be like https://host:port, with no path")
	}
	b.Endpoint = parsed.Host
	b.PlainHTTP = b.PlainHTTP || parsed.Scheme == "http"
	return nil
}

// takeAmazonKeys makes the keys in AWS's usual variables the bucket's, unless it has its own or they are meant for an agent.
// It moves them, because no agent ever gets a variable that starts with SHIM_.
func (s *Settings) takeAmazonKeys() {
	if s.Env["SHIM_BLOB_ACCESS_KEY"] != "" || s.Env["SHIM_BLOB_SECRET_KEY"] != "" || s.passesAmazonKeys() {
		return
	}
	for amazons, ours := range map[string]string{
		"AWS_ACCESS_KEY_ID":     "SHIM_BLOB_ACCESS_KEY",
		"AWS_SECRET_ACCESS_KEY": "SHIM_BLOB_SECRET_KEY",
		"AWS_SESSION_TOKEN":     "SHIM_BLOB_SESSION_TOKEN",
	} {
		if value, ok := s.Env[amazons]; ok {
			s.Env[ours] = strings.TrimSpace(value)
			delete(s.Env, amazons)
		}
	}
}

func (s *Settings) passesAmazonKeys() bool {
	const key = "AWS_SECRET_ACCESS_KEY"
	matchesKey := func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return pattern == key || isPrefix && strings.HasPrefix(key, prefix)
	}
	return s.usesBedrock() || slices.ContainsFunc(s.PassEnv, matchesKey)
}
