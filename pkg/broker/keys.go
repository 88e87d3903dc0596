package broker

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/job"
)

// The store holds records, and index keys with no value that follow from the records.
// A caller's text reaches a key only escaped or hashed.
const (
	jobPrefix          = "job/"                     // ID
	conversationPrefix = backend.ConversationPrefix // caller / agent / hash of the ID
	duePrefix          = "due/"                     // time / job ID
	parkedPrefix       = "parked/"                  // caller / time accepted / job ID
	turnsPrefix        = "context-job/"             // context UID / class / newest first / job ID
	recentPrefix       = "recent/"                  // caller / agent / newest first / hash of the ID
	listPrefix         = "jobs/"                    // scope / agent / class / newest first / job ID
	joinPrefix         = "join/"                    // caller / hash of the request's ID or of the call; a record
	trashPrefix        = "trash/"                   // time / the UID or nonce of what is gone, and may still own bytes
)

func jobKey(id string) string { return jobPrefix + id }

func conversationKey(address job.Address) string {
	return conversationPrefix + agentScope(address.Caller, address.Agent) + hash(address.ID)
}

func callerScope(caller string) string { return url.PathEscape(caller) + "/" }
func agentScope(caller, agent string) string {
	return callerScope(caller) + url.PathEscape(agent) + "/"
}

func runningCounter(caller string) string    { return "running/" + caller }
func unfinishedCounter(caller string) string { return "unfinished/" + caller }
func contextsCounter(caller string) string   { return "contexts/" + caller }

func storedCounter(caller string) string { return "stored/" + caller }
func waitingCounter(agent string) string { return "waiting/" + agent }
func workingCounter(agent string) string { return "working/" + agent }

func jobIndexes(j *job.Job) []string {
	if j == nil {
		return nil
	}
	keys := []string{duePrefix + oldestFirst(j.Due) + j.ID}
	scopes := []Scope{Everyone, OfCaller(j.Conversation.Caller)}
	if folder := j.Request.Client.Folder; folder != "" {
		scopes = append(scopes, InFolder(j.Conversation.Caller, folder))
	}
	position := newestFirst(j.AcceptedAt) + j.ID
	for _, scope := range scopes {
		keys = append(keys, scope.prefix(j.Conversation.Agent, ClassOf(j))+position)
	}
	if !j.Request.Kind.IsOneShot() {
		keys = append(keys, turnsPrefix+j.ConversationUID+"/"+string(ClassOf(j))+"/"+position)
	}
	if j.State == job.Parked {
		keys = append(keys, parkedPrefix+callerScope(j.Conversation.Caller)+oldestFirst(j.AcceptedAt)+j.ID)
	}
	return keys
}

func isListed(c *job.Conversation) bool { return c != nil && !c.OneShot && !c.Expired }

func contextIndexes(c *job.Conversation) []string {
	if !isListed(c) {
		return nil
	}
	return []string{recentPrefix + agentScope(c.Address.Caller, c.Address.Agent) + newestFirst(c.UpdatedAt) + hash(c.Address.ID)}
}

func oldestFirst(t time.Time) string { return fmt.Sprintf("%016x/", t.UnixMicro()) }
func newestFirst(t time.Time) string { return fmt.Sprintf("%016x/", math.MaxInt64-t.UnixMicro()) }

// lastPart returns what an index key points at.
func lastPart(key string) string { return key[strings.LastIndexByte(key, '/')+1:] }

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
