package e2e_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// startTLSNATS returns the URL of a NATS whose certificate signs itself, and that certificate's file.
func startTLSNATS(t *testing.T) (url, certificateFile string) {
	lender := httptest.NewTLSServer(nil) // its certificate is valid for 127.0.0.1
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	testenv.Must(t, err)
	dir := testenv.Dir(t)
	certificateFile = filepath.Join(dir, "certificate.pem")
	keyFile := filepath.Join(dir, "key.pem")
	testenv.Write(t, certificateFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	testenv.Write(t, keyFile, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	address := testenv.FreeAddress()
	config := filepath.Join(dir, "nats.conf")
	testenv.Write(t, config, fmt.Sprintf("listen: %q\njetstream { store_dir: %q }\ntls { cert_file: %q, key_file: %q }\n",
		address, dir, certificateFile, keyFile))
	testenv.Start(t, testenv.Server{Address: address, Path: testenv.Program(t, "nats-server"), Args: []string{"-c", config}})
	return "tls://" + address, certificateFile
}

func TestABadCertificateOrCredentialsFileForNATSIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	_, r.Env["SHIM_REDIS_URL"] = testenv.Redis(t)
	url, certificate := startTLSNATS(t)
	r.Env["SHIM_NATS_URL"] = url
	missing := filepath.Join(testenv.Dir(t), "missing")
	garbled := filepath.Join(testenv.Dir(t), "garbled")
	testenv.Write(t, garbled, "not what it should be\n")

	for _, c := range []struct{ name, ca, credentials, remedy string }{
		{name: "untrusted", remedy: "set SHIM_NATS_CA"},
		{name: "missing CA", ca: missing, remedy: "SHIM_NATS_CA"},
		{name: "garbled CA", ca: garbled, remedy: "SHIM_NATS_CA"},
		{name: "missing credentials", ca: certificate, credentials: missing, remedy: "SHIM_NATS_CREDS"},
		{name: "garbled credentials", ca: certificate, credentials: garbled, remedy: "SHIM_NATS_CREDS"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			rig.Contains(t, refusal(t, r, rig.Env{"SHIM_NATS_CA": c.ca, "SHIM_NATS_CREDS": c.credentials}, "gateway"), c.remedy)
		})
	}
	r.Gateway(rig.Env{"SHIM_NATS_CA": certificate})
}
