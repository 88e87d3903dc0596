package rig

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/internal/testenv"
)

// Work is something that a developer's tests do, and that a sandbox might break. It needs no network.
type Work struct {
	Name string
	// Script runs under `sh -e`, in an empty folder in the working directory.
	Script string
	// Want is the last line that it prints.
	Want string
}

// RealWork returns the work that takes a few seconds in all. It needs RealWorkEnv, and a user other than 0.
func RealWork() []Work {
	return []Work{
		{Name: "tmp", Want: "in-tmp", Script: `file=$(mktemp /tmp/work.XXXXXX)
			echo 'echo in-tmp' >$file; chmod +x $file; touch -d 2001-01-01 $file; sh $file; rm $file`},
		{Name: "shm", Want: "in-shm", Script: `file=$(mktemp /dev/shm/work.XXXXXX)
			echo in-shm >$file; chmod 640 $file; cat $file; rm $file`},
		{Name: "script", Want: "/dev/pts", Script: `script -qec 'dirname $(tty) >/dev/tty' /dev/null | tr -d '\r'`},
		{Name: "tmux", Want: "/dev/pts", Script: `tmux="tmux -L work$$"
			$tmux new-session -d "dirname \$(tty) >out; $tmux wait-for -S written; sleep 60"
			timeout 20 $tmux wait-for written; $tmux kill-server; cat out`},
		{Name: "multiprocessing", Want: "[1, 2]", Script: `python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'`},
		{Name: "postgres", Want: "42", Script: `dir=$(mktemp -d /tmp/work.XXXXXX); initdb --no-sync --no-locale -A trust $dir
			pg_ctl -D $dir -l log -o "-F -h '' -k $dir" start; trap "pg_ctl -s -D $dir -m immediate stop; rm -r $dir" EXIT
			psql -h $dir -Atc 'select 6 * 7' postgres`},
		{Name: "java", Want: "true true", Script: `echo 'class Main { public static void main(String[] args) throws Exception {
				boolean isHome = System.getProperty("user.home").equals(System.getenv("HOME"));
				System.out.println(java.io.File.createTempFile("work", null).delete() + " " + isHome); } }' >Main.java
			java -XX:TieredStopAtLevel=1 Main.java`},
		// The project's parent is only in the local repository, which Maven must therefore find in HOME.
		{Name: "maven", Want: "BUILD SUCCESS", Script: `parent='<groupId>work</groupId><artifactId>parent</artifactId><version>1</version>'
			pom() { echo "<project><modelVersion>4.0.0</modelVersion>$1<packaging>pom</packaging></project>"; }
			mkdir -p ~/.m2/repository/work/parent/1; pom "$parent" >~/.m2/repository/work/parent/1/parent-1.pom
			pom "<parent>$parent<relativePath/></parent><artifactId>child</artifactId>" >pom.xml
			MAVEN_OPTS="$MAVEN_OPTS -XX:TieredStopAtLevel=1" mvn --offline --batch-mode validate >log || cat log
			grep -o 'BUILD SUCCESS' log`},
		{Name: "npm-global", Want: "installed", Script: `mkdir package; printf '#!/bin/sh\necho installed' >package/run
			echo '{"name": "work-tool", "version": "1.0.0", "bin": {"work-tool": "run"}}' >package/package.json
			tar czf tool.tgz package; npm install -g --offline --no-audit --no-update-notifier ./tool.tgz; work-tool`},
		{Name: "git-mv", Want: "b/file", Script: `git init -q; mkdir a b; touch a/file; git add a; git mv a/file b; git ls-files`},
		{Name: "git-hook", Want: "hooked", Script: `git init -q; printf '#!/bin/sh\necho hooked >$1' >.git/hooks/commit-msg
			chmod +x .git/hooks/commit-msg; git commit -q --allow-empty -m plain; git log --format=%s`},
		{Name: "sqlite", Want: "wal 42", Script: `python3 -c 'import sqlite3; db = sqlite3.connect("db")
mode = db.execute("pragma journal_mode=wal").fetchone(); db.executescript("create table t(n); insert into t values (42)")
print(*mode, *sqlite3.connect("db").execute("select n from t").fetchone())'`},
		{Name: "make", Want: "compiled", Script: `printf '#include <stdio.h>\nint main() { puts("compiled"); }' >main.c
			make main; ./main`},
		{Name: "go-get", Want: "example.com/lib v1.0.0", Script: `mkdir -p proxy/example.com/lib/@v app
			at=proxy/example.com/lib/@v/v1.0.0; echo '{"Version": "v1.0.0"}' >$at.info; echo 'module example.com/lib' >$at.mod
			python3 -c "import zipfile as z; z.ZipFile('$at.zip', 'w').writestr('example.com/lib@v1.0.0/lib.go', 'package lib')"
			export GOPROXY=file://$PWD/proxy GOSUMDB=off GOFLAGS=-modcacherw GOWORK=off
			cd app; go mod init app; go get example.com/lib@v1.0.0; go list -m example.com/lib`},
		{Name: "redis", Want: "+PONG", Script: `redis-server --port 0 --unixsocket socket --save '' >log & trap "kill $!" EXIT
			timeout 20 sh -c 'until grep -qi "ready to accept" log; do sleep 0.05; done'
			python3 -c 'import socket as s; c = s.socket(s.AF_UNIX); c.connect("socket"); c.send(b"PING\r\n"); print(c.recv(5).decode())'`},
		{Name: "unix-socket", Want: "connected", Script: `python3 -c 'import socket as s, tempfile
with tempfile.TemporaryDirectory() as d:
    a = s.socket(s.AF_UNIX); a.bind(d + "/s"); a.listen(); s.socket(s.AF_UNIX).connect(d + "/s"); print("connected")'`},
	}
}

// SlowWork returns the work that is too slow for `make test`. It needs SlowWorkEnv.
func SlowWork() []Work {
	return []Work{
		{Name: "cargo", Want: "1 passed", Script: `cargo init -q --lib --vcs none --name work
			cargo test --offline --lib >log; grep -o '1 passed' log`},
		{Name: "chromium", Want: "<p>42</p>", Script: `echo '<script>document.write("<p>" + 6 * 7 + "</p>")</script>' >page.html
			chromium --headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking --disable-component-update \
				--user-data-dir=profile --dump-dom "file://$PWD/page.html" >dom; grep -o '<p>42</p>' dom`},
		{Name: "gdb", Want: "$1 = 1", Script: `echo 'int main(int count, char **words) { return 0; }' >main.c; cc -g main.c
			gdb -q -batch -ex 'break main' -ex run -ex 'print count' ./a.out`},
	}
}

// Command returns a shell command that does the work, leaves no folder behind, and reports in a form that CheckWork reads.
// The script is encoded, so that neither a prompt's directives nor a CLI's rules about commands take a part of it for theirs.
func (w Work) Command() string {
	const frame = `mkdir work-%[1]s; cd work-%[1]s
		(set -e; %[2]s
		) >../work-%[1]s.out 2>../work-%[1]s.err </dev/null
		status=$?; cd ..
		if [ $status = 0 ]; then echo "<%[1]s>$(tail -n 1 work-%[1]s.out)</%[1]s>"
		else echo "<%[1]s>exit $status: $(tail -qc 500 work-%[1]s.out work-%[1]s.err)</%[1]s>"; fi
		rm -rf work-%[1]s work-%[1]s.out work-%[1]s.err`
	script := fmt.Appendf(nil, frame, w.Name, w.Script)
	return "echo " + base64.StdEncoding.EncodeToString(script) + " | base64 -d | sh"
}

// WorkPrompt returns a prompt that does all of the work in one turn, with a tool call for each piece.
func WorkPrompt(work []Work) string {
	var prompt strings.Builder
	for _, w := range work {
		prompt.WriteString("[[shell " + w.Command() + "]] ")
	}
	return prompt.String()
}

// CheckWork ends the test unless the output shows that all of the work succeeded. It names each piece that did not.
func CheckWork(t testenv.T, output string, work []Work) {
	t.Helper()
	var failures []string
	for _, w := range work {
		_, rest, _ := strings.Cut(output, "<"+w.Name+">")
		got, _, found := strings.Cut(rest, "</"+w.Name+">")
		if !found {
			t.Fatalf("%s did not run to its end: the output is %.3000q", w.Name, output)
		}
		if got != w.Want {
			failures = append(failures, fmt.Sprintf("%s gave %q, want %q", w.Name, got, w.Want))
		}
	}
	if len(failures) > 0 {
		t.Fatalf("%s", strings.Join(failures, "\n"))
	}
}

// Do has the agent do the work in one turn, and ends the test unless all of it succeeds.
func (c *Conversation) Do(work []Work) {
	c.Client.T.Helper()
	CheckWork(c.Client.T, c.Say(WorkPrompt(work)).Output, work)
}

// WorkNamed returns those pieces of RealWork.
func WorkNamed(names ...string) []Work {
	all := RealWork()
	var work []Work
	for _, name := range names {
		work = append(work, all[slices.IndexFunc(all, func(w Work) bool { return w.Name == name })])
	}
	return work
}

// RealWorkEnv returns the PATH and the SHIM_READ_PATHS that RealWork needs.
func (r *Rig) RealWorkEnv() Env {
	r.T.Helper()
	goRoot := strings.TrimSpace(Shell(r.T, "go", "env", "GOROOT"))
	// The programs in .cache/bin are links and scripts, which lead to what was fetched or to the machine's own installations.
	readable, _ := filepath.Glob(testenv.Root(".cache", "conda.*"))
	readable = append(readable, goRoot)
	for _, name := range []string{"script", "tmux", "initdb", "pg_ctl", "psql", "java", "mvn", "redis-server"} {
		program, err := filepath.EvalSymlinks(testenv.Program(r.T, name))
		testenv.Must(r.T, err)
		if prefix := filepath.Dir(filepath.Dir(program)); prefix != "/" {
			readable = append(readable, prefix)
		}
	}
	slices.Sort(readable)
	return Env{"PATH": r.Env["PATH"] + ":" + goRoot + "/bin", "SHIM_READ_PATHS": strings.Join(slices.Compact(readable), ",")}
}

// SlowWorkEnv returns the PATH and the SHIM_READ_PATHS that SlowWork needs. Rust often lies in a home folder, so
// the service should run as the user who runs the tests.
func (r *Rig) SlowWorkEnv() Env {
	r.T.Helper()
	rust := strings.TrimSpace(Shell(r.T, testenv.Program(r.T, "rustc"), "--print", "sysroot"))
	env := r.RealWorkEnv()
	env["PATH"] = rust + "/bin:" + env["PATH"]
	env["SHIM_READ_PATHS"] += "," + rust + "," + testenv.Root(".cache", "apt")
	return env
}
