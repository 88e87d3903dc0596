package bucket

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/config"
)

const (
	// maxAttempts lets the client, which pauses for up to a second, ride out about as long an outage as with NATS.
	maxAttempts = 16
	// answerTimeout is how long a server may be silent before the request is sent again.
	answerTimeout = 10 * time.Second
	// objectTimeout bounds all attempts for one object.
	objectTimeout   = time.Minute
	idleConnections = 64
)

// s3 implements objects.
type s3 struct {
	client         minio.Core
	transport      *http.Transport
	bucket, prefix string
}

// newS3 gives the client its keys outright, so that it never looks for others in files or at a metadata address.
func newS3(address config.Bucket) (*s3, error) {
	if address.AccessKey == "" || address.SecretKey == "" {
		return nil, errors.New("set SHIM_BLOB_ACCESS_KEY and SHIM_BLOB_SECRET_KEY. " +
			"AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY serve only if no agent is given them")
	}
	if err := s3utils.CheckValidBucketName(address.Name); err != nil {
		return nil, err
	}
	transport, err := minio.DefaultTransport(!address.PlainHTTP)
	if err != nil {
		return nil, err
	}
	transport.ResponseHeaderTimeout = answerTimeout
	transport.MaxIdleConnsPerHost = idleConnections
	client, err := minio.NewCore(address.Endpoint, &minio.Options{
		Creds:        credentials.NewStaticV4(address.AccessKey, address.SecretKey, address.SessionToken),
		Secure:       !address.PlainHTTP,
		Region:       address.Region,
		BucketLookup: lookupOf(address.PathStyle),
		Transport:    transport,
		MaxRetries:   maxAttempts,
	})
	if err != nil {
		return nil, err
	}
	return &s3{client: *client, transport: transport, bucket: address.Name, prefix: address.Prefix}, nil
}

func lookupOf(pathStyle *bool) minio.BucketLookupType {
	switch {
	case pathStyle == nil:
		return minio.BucketLookupAuto
	case *pathStyle:
		return minio.BucketLookupPath
	}
	return minio.BucketLookupDNS
}

func (s *s3) close() { s.transport.CloseIdleConnections() }

// put signs the hash of the whole body, so the server refuses one that was changed on the way. Unlike a signature in pieces,
// which DisableContentSha256 turns off, every server understands that.
func (s *s3) put(ctx context.Context, key string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	sum := sha256.Sum256(data)
	options := minio.PutObjectOptions{DisableContentSha256: true}
	body := bytes.NewReader(data)
	_, err := s.client.PutObject(ctx, s.bucket, s.prefix+key, body, body.Size(), "", hex.EncodeToString(sum[:]), options)
	return explainS3(err)
}

// get repeats a request whose body breaks off. The client repeats only those that fail before that.
func (s *s3) get(ctx context.Context, key string) ([]byte, error) {
	const maxTries = 3
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	attempt := func() ([]byte, error) {
		body, info, _, err := s.client.GetObject(ctx, s.bucket, s.prefix+key, minio.GetObjectOptions{})
		if err != nil {
			return nil, backoff.Permanent(explainS3(err))
		}
		defer body.Close()
		content, err := readObject(body, info.Size)
		return content, explainS3(err)
	}
	return backoff.Retry(ctx, attempt, backoff.WithBackOff(&backoff.ZeroBackOff{}), backoff.WithMaxTries(maxTries))
}

// readObject reads no more than shows that an object is too large for a chunk. The size is only a hint.
func readObject(body io.Reader, size int64) ([]byte, error) {
	content := bytes.NewBuffer(make([]byte, 0, min(max(size, 0), chunk.Size)+bytes.MinRead))
	_, err := content.ReadFrom(io.LimitReader(body, chunk.Size+1))
	return content.Bytes(), err
}

func (s *s3) list(ctx context.Context, folder string) ([]string, error) {
	var keys []string
	options := minio.ListObjectsOptions{Prefix: s.prefix + folder, Recursive: true, FetchOwner: new(false)}
	for object := range s.client.ListObjectsIter(ctx, s.bucket, options) {
		if object.Err != nil {
			return nil, explainS3(object.Err)
		}
		keys = append(keys, strings.TrimPrefix(object.Key, s.prefix))
	}
	return keys, ctx.Err() // The client ends a cancelled listing as if it were complete.
}

func (s *s3) remove(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	err := explainS3(s.client.RemoveObject(ctx, s.bucket, s.prefix+key, minio.RemoveObjectOptions{}))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// explainS3 adds a remedy to the errors that another attempt would get too, and marks those of an outage.
func explainS3(err error) error {
	response := minio.ToErrorResponse(err)
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	var remedy string
	switch {
	case response.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case response.StatusCode == http.StatusInsufficientStorage, strings.Contains(response.Code, "QuotaExceeded"):
		return fmt.Errorf("%w (%w)", errFull, err)
	case response.Code == minio.NoSuchBucket:
		remedy = "create it, or correct its name"
	case response.Code == "RequestTimeTooSkewed":
		remedy = "set this machine's clock"
	case response.Code == minio.InvalidAccessKeyID, response.Code == minio.SignatureDoesNotMatch:
		remedy = "correct SHIM_BLOB_ACCESS_KEY and SHIM_BLOB_SECRET_KEY"
	case response.StatusCode == http.StatusForbidden:
		remedy = "its key has to be allowed s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject"
	case response.Code == minio.AuthorizationHeaderMalformed, response.StatusCode == http.StatusMovedPermanently:
		remedy = "correct the region in its URL"
	case isUntrusted:
		remedy = "set SSL_CERT_FILE to the certificate that signed the server's"
	case errors.Is(err, http.ErrSchemeMismatch):
		remedy = "begin its endpoint with http://, or turn TLS on at the server"
	case isOutage(err):
		return fmt.Errorf("%w: %w", blob.ErrNoAnswer, err)
	default:
		return err
	}
	return fmt.Errorf("%w: %s (%w)", ErrMisconfigured, remedy, err)
}

// isOutage reports whether the server could not be reached, has broken off, or has said that it cannot serve now.
func isOutage(err error) bool {
	switch minio.ToErrorResponse(err).StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	_, isNetwork := errors.AsType[net.Error](err)
	return isNetwork || errors.Is(err, io.ErrUnexpectedEOF)
}
