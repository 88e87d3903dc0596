package sandbox

import "testing"

func TestTheAgentsEntryReplacesThoseWithItsNameOrNumber(t *testing.T) {
	const system = "root:x:0:0::/root:/bin/sh\nagent:x:7:7::/data:/bin/sh\nshim:x:1000:1000::/home:/bin/false\nweb:x:33:1000::/:/bin/sh"
	const want = "agent:x:1000:100::/own:/bin/bash\nroot:x:0:0::/root:/bin/sh\nweb:x:33:1000::/:/bin/sh"
	if got := withAgent(system, 1000, 100, "/own", "/bin/bash"); got != want {
		t.Errorf("withAgent() = %q, want %q", got, want)
	}
}
