package bus

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/agentshim/agentshim/pkg/config"
)

// Remote says how to reach a NATS server or cluster.
type Remote struct {
	// URL is one or more addresses, separated by commas. Each may have a user and a password.
	URL string
	// Password, if set, gives the password for each attempt to connect, in place of the one in URL.
	Password func() string
	// CredentialsFile and CAFile are optional.
	CredentialsFile, CAFile string
	// Replicas is the number of copies of each stream that Prepare creates.
	Replicas int
}

// RemoteOf returns the NATS that the settings name.
func RemoteOf(settings *config.Settings) Remote {
	return Remote{
		URL:             settings.NATSURL,
		Password:        settings.NATSPasswordFile.Reader(settings.NATSPassword),
		CredentialsFile: settings.NATSCredentials,
		CAFile:          settings.NATSCA,
		Replicas:        int(settings.NATSReplicas),
	}
}

// Connect makes one attempt to connect. Once that has succeeded, the bus reconnects by itself until it is closed.
func Connect(remote Remote) (*Bus, error) {
	options, err := remote.fileOptions()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMisconfigured, err)
	}
	servers := remote.URL
	if remote.Password != nil {
		var user string
		servers, user = cutUser(servers) // The client would prefer a password in an address.
		options = append(options, nats.UserInfoHandler(func() (string, string) { return user, remote.Password() }))
	}
	b, err := connect(servers, remote.Replicas, options...)
	if err != nil {
		return nil, explainConnect(err)
	}
	return b, nil
}

// cutUser returns a list of addresses without their users and passwords, and the user that they had.
func cutUser(list string) (servers, user string) {
	addresses := strings.Split(list, ",")
	for i, address := range addresses {
		if parsed, err := url.Parse(address); err == nil && parsed.User != nil {
			user = parsed.User.Username()
			parsed.User = nil
			addresses[i] = parsed.String()
		}
	}
	return strings.Join(addresses, ","), user
}

// explainConnect adds a remedy to the errors that another attempt would get too.
func explainConnect(err error) error {
	if _, malformed := errors.AsType[*url.Error](err); malformed {
		// The error itself is left out, because it quotes the password.
		return fmt.Errorf("%w: SHIM_NATS_URL is not like nats://user:password@host:4222", ErrMisconfigured)
	}
	if errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("%w: %w; correct the user and password in SHIM_NATS_URL", ErrMisconfigured, err)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w: %w; set SHIM_NATS_CA to the certificate that signed the server's", ErrMisconfigured, err)
	}
	return err
}

// fileOptions returns the client's options for the files, after trying each one.
// While the client connects, its errors about them cannot be told from those of a server that is not up yet.
func (r Remote) fileOptions() ([]nats.Option, error) {
	var options []nats.Option
	if r.CredentialsFile != "" {
		credentials := nats.UserCredentials(r.CredentialsFile)
		if err := trySigning(credentials); err != nil {
			return nil, fmt.Errorf("%w; set SHIM_NATS_CREDS to a user's .creds file", err)
		}
		options = append(options, credentials)
	}
	if r.CAFile != "" {
		authority := nats.RootCAs(r.CAFile)
		if err := authority(&nats.Options{}); err != nil {
			return nil, fmt.Errorf("%w; set SHIM_NATS_CA to a certificate in PEM form", err)
		}
		options = append(options, authority)
	}
	return options, nil
}

func trySigning(credentials nats.Option) error {
	var options nats.Options
	if err := credentials(&options); err != nil {
		return err
	}
	_, err := options.SignatureCB([]byte("nonce"))
	return err
}
