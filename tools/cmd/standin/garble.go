package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// garble surrounds each line of the CLI with noise, and pauses in the middle of "한".
func garble(program string) error {
	cli := exec.Command(program, os.Args[1:]...)
	cli.Stdin = os.Stdin
	cli.Stderr = os.Stderr
	if slices.Contains(os.Args, "--version") || slices.Contains(os.Args, "sandbox") {
		cli.Stdout = os.Stdout
		return cli.Run()
	}
	stdout, err := cli.StdoutPipe()
	if err == nil {
		err = cli.Start()
	}
	if err != nil {
		return err
	}
	fmt.Fprint(os.Stderr, strings.Repeat("a warning that goes on and on\n", 35_000), strings.Repeat("x", 1<<20), "\n")
	fmt.Println(`{"type":"huge","method":"huge","text":"` + strings.Repeat("y", 3<<20) + `"}`)
	fmt.Println(strings.Repeat("z", 3<<20))
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		fmt.Println("Update available! Run the installer.")
		fmt.Println(`{"type":"from_the_future","method":"from/the/future","message":7,"params":{"turn":[]}}`)
		for piece := range bytes.SplitAfterSeq(lines.Bytes(), []byte("\xed\x95")) {
			_, _ = os.Stdout.Write(piece)
			if bytes.HasSuffix(piece, []byte("\xed\x95")) {
				time.Sleep(50 * time.Millisecond)
			}
		}
		fmt.Print("\r\n")
	}
	return cli.Wait()
}
