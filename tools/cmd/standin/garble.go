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

// partialRune is the first two of the three bytes of "한". Pausing after them splits a character across two reads.
var partialRune = []byte("\xed\x95")

// runGarbled runs a real CLI, and mixes its output with noise that an adapter has to ignore.
func runGarbled(program string, args []string) error {
	cli := exec.Command(program, args...)
	cli.Stdin = os.Stdin
	cli.Stderr = os.Stderr
	// The worker's checks of the version and the sandbox get the CLI's output unchanged.
	if slices.Contains(args, "--version") || slices.Contains(args, "sandbox") {
		cli.Stdout = os.Stdout
		return cli.Run()
	}
	stdout, err := cli.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cli.Start(); err != nil {
		return err
	}
	printOversizedNoise()
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		printGarbled(lines.Bytes())
	}
	return cli.Wait()
}

// printOversizedNoise floods stderr, and prints two very long lines, of which only the first is JSON.
func printOversizedNoise() {
	fmt.Fprint(os.Stderr, strings.Repeat("a warning that goes on and on\n", 35_000), strings.Repeat("x", 1<<20), "\n")
	fmt.Println(`{"type":"huge","method":"huge","text":"` + strings.Repeat("y", 3<<20) + `"}`)
	fmt.Println(strings.Repeat("z", 3<<20))
}

// printGarbled prints a line that is not JSON and a message of an unknown type. It then prints the CLI's line,
// pausing after each partialRune and ending in CRLF.
func printGarbled(line []byte) {
	fmt.Println("Update available! Run the installer.")
	fmt.Println(`{"type":"from_the_future","method":"from/the/future","message":7,"params":{"turn":[]}}`)
	for piece := range bytes.SplitAfterSeq(line, partialRune) {
		_, _ = os.Stdout.Write(piece)
		if bytes.HasSuffix(piece, partialRune) {
			time.Sleep(50 * time.Millisecond)
		}
	}
	fmt.Print("\r\n")
}
