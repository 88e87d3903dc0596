package gitproxy

import (
	"compress/gzip"
	"errors"
	"fmt"
	"regexp"

	"github.com/agentshim/agentshim/pkg/job"
)

// This file serves the reading half of gitprotocol-http(5).

var errPush = errors.New("an agent cannot push: leave the changes in the workspace, and the caller publishes them with push_branch")

// protocolForm matches the Git-Protocol headers that git sends. The worker passes no other on.
var protocolForm = regexp.MustCompile(`^version=\d$`)

func (e *exchange) protocol() string {
	return protocolForm.FindString(e.request.Header.Get("Git-Protocol"))
}

func advertise(e *exchange) error {
	if e.request.URL.Query().Get("service") != "git-upload-pack" {
		return errPush
	}
	e.setContentType("application/x-git-upload-pack-advertisement")
	return e.remotes.UploadPack(e.ctx, e.address, e.protocol(), nil, e)
}

func uploadPack(e *exchange) error {
	e.setContentType("application/x-git-upload-pack-result")
	e.refuse = e.refuseWithPacket
	body := e.request.Body
	if e.request.Header.Get("Content-Encoding") == "gzip" {
		unpacked, err := gzip.NewReader(body)
		if err != nil {
			return err
		}
		body = unpacked
	}
	return e.remotes.UploadPack(e.ctx, e.address, e.protocol(), e.limited(body), e)
}

func refusePush(*exchange) error { return errPush }

// refuseWithPacket responds with an error line of gitprotocol-pack(5), since git does not show the body of a failed POST.
func (e *exchange) refuseWithPacket(message string) {
	const lengthDigits = 4
	line := "ERR " + job.OneLine(message, 2000)
	fmt.Fprintf(e.response, "%04x%s", lengthDigits+len(line), line)
}
