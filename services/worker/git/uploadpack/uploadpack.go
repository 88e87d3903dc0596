// Package uploadpack talks to the side of a git server that only reads, in single exchanges that need no state.
// gitprotocol-http(5), gitprotocol-pack(5) and gitprotocol-v2(5) describe them.
package uploadpack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Version2 asks for version 2 of the protocol. The empty string asks for version 0.
const Version2 = "version=2"

// Server is one repository's upload-pack.
type Server interface {
	// Exchange sends one request and copies the response, both as the bodies of smart HTTP.
	// Without a request, the response is the server's advertisement.
	Exchange(ctx context.Context, protocol string, request []byte, response io.Writer) error
}

// maxListingBytes bounds a list of refs. It is enough for about two million.
const maxListingBytes = 256 << 20

// ListRefs returns a line for each ref with one of the prefixes. It takes one round trip, and fails unless the
// server speaks version 2 and the repository uses SHA-1.
func ListRefs(ctx context.Context, server Server, prefixes []string) ([]string, error) {
	request := packet("command=ls-refs\n") + delimiter + packet("peel\n") + packet("symrefs\n")
	for _, prefix := range prefixes {
		request += packet("ref-prefix " + prefix + "\n")
	}
	var response boundedBuffer
	if err := server.Exchange(ctx, Version2, []byte(request+flush), &response); err != nil {
		return nil, err
	}
	return readSection(&response.content)
}

// OffersFilters reports whether the server can leave blobs out of a fetch, and send them later by their hashes.
func OffersFilters(ctx context.Context, server Server) bool {
	var response boundedBuffer
	if err := server.Exchange(ctx, Version2, nil, &response); err != nil {
		return false
	}
	for {
		capabilities, err := readSection(&response.content) // The name of the service may come first.
		if err != nil {
			return false
		}
		for _, capability := range capabilities {
			if features, isFetch := strings.CutPrefix(capability, "fetch="); isFetch {
				return slices.Contains(strings.Fields(features), "filter")
			}
		}
	}
}

type boundedBuffer struct{ content bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.content.Len()+len(data) > maxListingBytes {
		return 0, fmt.Errorf("the server's list of refs is larger than %d MiB", maxListingBytes>>20)
	}
	return b.content.Write(data)
}

// A packet begins with its length in four hex digits. These two have no content.
const (
	flush     = "0000"
	delimiter = "0001"
)

func packet(content string) string { return fmt.Sprintf("%04x%s", len(content)+len(flush), content) }

var errPacket = errors.New("the server's answer is not in git's protocol")

// readSection returns the lines of the packets up to the next flush, and reads no further.
func readSection(from io.Reader) (lines []string, err error) {
	err = eachPacket(from, func(line string) { lines = append(lines, line) })
	return lines, err
}

func eachPacket(from io.Reader, visit func(line string)) error {
	for {
		var prefix [len(flush)]byte
		if _, err := io.ReadFull(from, prefix[:]); err != nil {
			return errPacket
		}
		if string(prefix[:]) == flush {
			return nil
		}
		length, err := strconv.ParseUint(string(prefix[:]), 16, 16)
		if err != nil || int(length) < len(prefix) {
			return errPacket
		}
		content := make([]byte, int(length)-len(prefix))
		if _, err := io.ReadFull(from, content); err != nil {
			return errPacket
		}
		line := strings.TrimSuffix(string(content), "\n")
		if message, isError := strings.CutPrefix(line, "ERR "); isError {
			return fmt.Errorf("the server says %.200q", message)
		}
		visit(line)
	}
}
