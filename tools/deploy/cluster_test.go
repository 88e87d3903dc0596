//go:build deploy

package deploy_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// cluster is a real control plane with no node, so its Pods are admitted and stay pending.
type cluster struct{ t *testing.T }

func startCluster(t *testing.T) cluster {
	dir := testenv.Dir(t)
	c := cluster{t}
	t.Setenv("KUBECONFIG", dir+"/config")
	t.Setenv("HOME", dir)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.Must(t, err)
	testenv.Write(t, dir+"/key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	testenv.Write(t, dir+"/tokens", "test-token,admin,1,system:masters")
	testenv.Write(t, dir+"/config", `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority": "`+dir+`/apiserver.crt"}}],
		"users": [{"name": "u", "user": {"token": "test-token"}}]}`)
	start := func(address, program, args string) {
		server := testenv.Start(t, testenv.Server{
			Address: address,
			Path:    testenv.DeployProgram(t, program),
			Args:    strings.Fields(strings.ReplaceAll(args, "DIR", dir)),
		})
		t.Cleanup(server.Kill)
	}
	start("127.0.0.1:2379", "etcd", "--data-dir DIR/etcd --unsafe-no-fsync "+
		"--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379")
	start("127.0.0.1:6443", "kube-apiserver", `--etcd-servers=http://127.0.0.1:2379 --cert-dir=DIR
		--bind-address=127.0.0.1 --advertise-address=127.0.0.1
		--endpoint-reconciler-type=none --token-auth-file=DIR/tokens --service-cluster-ip-range=10.96.0.0/24
		--service-account-issuer=test --service-account-key-file=DIR/key --service-account-signing-key-file=DIR/key`)
	testenv.Eventually(t, 2*time.Minute, "the API server is ready", func() bool {
		return c.try("kubectl", "get", "--raw", "/readyz").Code == 0
	})
	start("", "kube-controller-manager",
		"--kubeconfig=DIR/config --leader-elect=false --secure-port=0 --service-account-private-key-file=DIR/key")
	c.run("kubectl", "apply", "--server-side", "-f", testenv.Need(t, testenv.Root(".cache", "crds")))
	return c
}

func (c cluster) try(program string, args ...string) rig.Ran {
	return rig.Run(c.t, exec.Command(testenv.DeployProgram(c.t, program), args...))
}

func (c cluster) run(program string, args ...string) string {
	c.t.Helper()
	return c.try(program, args...).Want(c.t, 0)
}

func (c cluster) restrictedNamespace(name string) {
	c.run("kubectl", "create", "namespace", name)
	c.run("kubectl", "label", "namespace", name,
		"pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
}

func (c cluster) get(namespace, kinds string) []resource {
	var list struct{ Items []resource }
	testenv.Must(c.t, json.Unmarshal([]byte(c.run("kubectl", "-n", namespace, "get", kinds, "-o", "json")), &list))
	for _, item := range list.Items {
		for key, value := range item.Data {
			decoded, _ := base64.StdEncoding.DecodeString(value)
			if item.Kind == "Secret" {
				item.Data[key] = string(decoded)
			}
		}
	}
	return list.Items
}

func (c cluster) waitForPods(namespace string, count int) (pods []resource) {
	c.t.Helper()
	testenv.Eventually(c.t, time.Minute, fmt.Sprint(count, " Pods are admitted in ", namespace), func() bool {
		pods = c.get(namespace, "pods")
		return len(pods) == count
	})
	return pods
}
