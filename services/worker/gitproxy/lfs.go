package gitproxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
)

// This file serves the downloads of Git LFS's batch API. The agent never learns where the repository's server keeps a file,
// since that address may itself be a credential.

const lfsContentType = "application/vnd.git-lfs+json"

var lfsObjectID = regexp.MustCompile(`^[0-9a-f]{64}$`)

// lfsBatch is both the request and the response.
type lfsBatch struct {
	Operation string      `json:"operation,omitempty"`
	Objects   []lfsObject `json:"objects"`
}

type lfsObject struct {
	ID      string               `json:"oid"`
	Size    int64                `json:"size"`
	Actions map[string]lfsAction `json:"actions,omitempty"`
}

type lfsAction struct {
	URL string `json:"href"`
}

// listLFSObjects offers each file that is asked for. Whether the server has it shows when it is downloaded.
func listLFSObjects(e *exchange) error {
	const maxBytes = 1 << 20 // git-lfs asks for 100 files at a time.
	e.setContentType(lfsContentType)
	e.refuse = e.refuseWithJSON
	var batch lfsBatch
	if err := json.NewDecoder(http.MaxBytesReader(e.response, e.request.Body, maxBytes)).Decode(&batch); err != nil {
		return err
	}
	if batch.Operation != "download" {
		return errPush
	}
	var offer lfsBatch
	for _, object := range batch.Objects {
		url := fmt.Sprintf("http://%s/%s/info/lfs/objects/%s/%d", e.request.Host, e.request.PathValue("repository"), object.ID, object.Size)
		object.Actions = map[string]lfsAction{"download": {URL: url}}
		offer.Objects = append(offer.Objects, object)
	}
	return json.NewEncoder(e).Encode(offer)
}

func sendLFSObject(e *exchange) error {
	e.refuse = e.refuseWithJSON
	id := e.request.PathValue("oid")
	size, err := strconv.ParseInt(e.request.PathValue("size"), 10, 64)
	if err != nil || size < 0 || !lfsObjectID.MatchString(id) {
		return errors.New("that is not the name and the size of an LFS file")
	}
	if size > e.room {
		return errTooLarge
	}
	e.setContentType("application/octet-stream")
	return e.remotes.FetchLFSObject(e.ctx, e.address, id, size, e)
}

func (e *exchange) refuseWithJSON(message string) {
	e.setContentType(lfsContentType)
	e.response.WriteHeader(http.StatusForbidden)
	_ = json.NewEncoder(e.response).Encode(map[string]string{"message": message}) // The client may be gone.
}
