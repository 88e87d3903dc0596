package cloud

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
)

// The names under which Bedrock's two kinds of endpoint check a signature.
const (
	BedrockService = "bedrock"
	MantleService  = "bedrock-mantle"
)

// AWSRemedy is the API.Remedy for Bedrock.
const AWSRemedy = "set AWS_BEARER_TOKEN_BEDROCK, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, " +
	"or AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE, for an identity that may call Bedrock"

// BedrockURL returns the address of Bedrock's runtime in a region.
func BedrockURL(region string) string { return "https://bedrock-runtime." + region + ".amazonaws.com" }

// MantleURL returns the address at which Bedrock serves the vendors' own APIs in a region.
func MantleURL(region string) string { return "https://bedrock-mantle." + region + ".api.aws" }

// AWS is an identity at AWS.
type AWS struct {
	// Region is that of the environment or the profile, or else us-east-1.
	Region string

	apiKey      string
	credentials aws.CredentialsProvider
}

// LoadAWS finds the identity that AWS's standard chain gives in an environment. It asks no server yet.
func LoadAWS(ctx context.Context, env map[string]string) (*AWS, error) {
	if err := checkProcessHas(env); err != nil {
		return nil, err
	}
	loaded, err := awsconfig.LoadDefaultConfig(ctx, awsOptions(env)...)
	if err != nil {
		return nil, fmt.Errorf("%w: %w: %s", ErrNoCredentials, err, AWSRemedy)
	}
	identity := &AWS{Region: loaded.Region, apiKey: secret(env, "AWS_BEARER_TOKEN_BEDROCK"), credentials: loaded.Credentials}
	return identity, CheckRegion("AWS_REGION", identity.Region)
}

// checkProcessHas fails if env names credentials that the SDK reads only from the process's own environment, and that lacks
// them. This happens in the local engine, whose clients each bring an environment. The SDK would go on to another identity.
func checkProcessHas(env map[string]string) error {
	names := []string{"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"}
	for _, name := range names {
		if env[name] != os.Getenv(name) {
			return fmt.Errorf("the local engine cannot use %s under the context isolation: run `agentshim serve`, or set AWS_PROFILE", name)
		}
	}
	return nil
}

// awsOptions gives the SDK what is in env. That may be more than the process has, since a local client brings its own.
func awsOptions(env map[string]string) []func(*awsconfig.LoadOptions) error {
	ours := identityTransport(env)
	client := awshttp.NewBuildableClient().WithTimeout(identityTimeout).WithTransportOptions(func(transport *http.Transport) {
		transport.Proxy = ours.Proxy
		transport.TLSClientConfig.RootCAs = ours.TLSClientConfig.RootCAs
		transport.DisableKeepAlives = ours.DisableKeepAlives
	})
	options := []func(*awsconfig.LoadOptions) error{
		awsconfig.WithHTTPClient(client),
		awsconfig.WithLogger(logging.Nop{}),
		awsconfig.WithRegion(cmp.Or(env["AWS_REGION"], env["AWS_DEFAULT_REGION"])),
		awsconfig.WithDefaultRegion("us-east-1"),
		awsconfig.WithCredentialsCacheOptions(func(cache *aws.CredentialsCacheOptions) { cache.ExpiryWindow = renewEarly }),
	}
	if file := env["AWS_CONFIG_FILE"]; file != "" {
		options = append(options, awsconfig.WithSharedConfigFiles([]string{file}))
	}
	if file := env["AWS_SHARED_CREDENTIALS_FILE"]; file != "" {
		options = append(options, awsconfig.WithSharedCredentialsFiles([]string{file}))
	}
	if profile := env["AWS_PROFILE"]; profile != os.Getenv("AWS_PROFILE") {
		options = append(options, awsconfig.WithSharedConfigProfile(profile))
	}
	keys := credentials.NewStaticCredentialsProvider(
		secret(env, "AWS_ACCESS_KEY_ID"), secret(env, "AWS_SECRET_ACCESS_KEY"), secret(env, "AWS_SESSION_TOKEN"))
	if keys.Value.HasKeys() {
		options = append(options, awsconfig.WithCredentialsProvider(keys))
	}
	if strings.EqualFold(env["AWS_EC2_METADATA_DISABLED"], "true") {
		options = append(options, awsconfig.WithEC2IMDSClientEnableState(imds.ClientDisabled))
	}
	return options
}

// secret returns a variable without the line break that a Secret often has at its end.
func secret(env map[string]string, name string) string { return strings.TrimSpace(env[name]) }

// Signer returns the Signer for a service in a region. As in the CLIs, a Bedrock API key outranks the chain.
func (a *AWS) Signer(service, region string) Signer {
	if a.apiKey != "" {
		return Bearer(a.apiKey)
	}
	return sigV4{credentials: a.credentials, signer: v4.NewSigner(), service: service, region: region}
}

type sigV4 struct {
	credentials     aws.CredentialsProvider
	signer          *v4.Signer
	service, region string
}

func (s sigV4) Sign(request *http.Request, body []byte) error {
	keys, err := s.credentials.Retrieve(request.Context())
	if err != nil {
		return s.explain(err)
	}
	// Only the headers that AWS needs signed are signed, since Bedrock's front end drops some others before it checks.
	unsigned := http.Header{}
	for name, values := range request.Header {
		if name != "Content-Type" && !strings.HasPrefix(name, "X-Amz") {
			unsigned[name] = values
			delete(request.Header, name)
		}
	}
	hash := sha256.Sum256(body)
	err = s.signer.SignHTTP(request.Context(), keys, request, hex.EncodeToString(hash[:]), s.service, s.region, time.Now())
	maps.Copy(request.Header, unsigned)
	return err
}

// explain tells a failure to get credentials from an outage of the service that issues them.
func (s sigV4) explain(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok { // It may quote what the program printed.
		return fmt.Errorf("%w: the profile's credential_process failed", ErrNoCredentials)
	}
	if s.isOutage(err) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrNoCredentials, err)
}

func (s sigV4) isOutage(err error) bool {
	// STS gives these with the status 400.
	if failure, ok := errors.AsType[smithy.APIError](err); ok {
		if code := failure.ErrorCode(); code == "Throttling" || code == "IDPCommunicationError" {
			return true
		}
	}
	var response interface{ HTTPStatusCode() int }
	if errors.As(err, &response) && response.HTTPStatusCode() != 0 {
		return IsOutage(response.HTTPStatusCode())
	}
	_, isUnreachable := errors.AsType[*url.Error](err)
	isCutShort := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	return (isUnreachable || isCutShort) && !s.asksThisMachine()
}

// asksThisMachine reports whether the credentials come from a metadata address. If that does not answer, it is closed or absent.
func (s sigV4) asksThisMachine() bool {
	chain, ok := s.credentials.(aws.CredentialProviderSource)
	return ok && slices.ContainsFunc(chain.ProviderSources(), func(source aws.CredentialSource) bool {
		return source == aws.CredentialSourceIMDS || source == aws.CredentialSourceHTTP
	})
}
