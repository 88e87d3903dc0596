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

// These keys hold records. Each comment gives the parts that follow the prefix.
// Text from a caller reaches a key only escaped or hashed.
const (
	jobPrefix          = "job/"                     // job ID
	conversationPrefix = backend.ConversationPrefix // caller / agent / hash of the conversation's ID
	linkPrefix         = "join/"                    // caller / hash of the request's ID or of the call
	checkpointPrefix   = "checkpoint/"              // caller / agent / hash of the conversation's ID / its UID / turn modulo keptTurns
	accountPrefix      = "account/"                 // conversation UID
	basePrefix         = "base/"                    // owner of the base's blobs
	baseKeyPrefix      = "base-key/"                // the caller, if the base is not shared / hash of the base's key
	lineagePrefix      = "base-lineage/"            // hash of the lineage
	errandPrefix       = "errand/"                  // errand ID
	holdPrefix         = "hold/"                    // conversation UID or base owner / who holds it
)

// These keys hold no value. They are indexes, written in the same commit as the record that they follow from.
const (
	duePrefix       = "due/"         // due time / job ID
	parkedPrefix    = "parked/"      // caller / time accepted / job ID
	turnsPrefix     = "context-job/" // conversation UID / class / newest first / job ID
	recentPrefix    = "recent/"      // caller / agent / newest first / hash of the conversation's ID
	sessionPrefix   = "session-id/"  // caller / hash of the CLI's ID for the session / the conversation's key without its prefix
	listPrefix      = "jobs/"        // scope / agent / class / newest first / job ID
	trashPrefix     = "trash/"       // due time / UID of a job or conversation that is gone but may still own blobs
	errandDuePrefix = "errand-due/"  // queue / due time / errand ID
	// The first release empties the trash too, and knows nothing of holds. What others may hold is therefore listed apart.
	collectPrefix = "collect/" // due time / conversation UID or base owner whose blobs may no longer all be held
)

// shareKey is a lock with no value. See Scheduler.checkShare.
func shareKey(agent string) string { return "share/" + url.PathEscape(agent) }

func jobKey(id string) string { return jobPrefix + id }

func conversationKey(address job.Address) string {
	return conversationPrefix + agentScope(address.Caller, address.Agent) + hash(address.ID)
}

// trashKey has the owner's blobs deleted by the first sweep after due.
func trashKey(due time.Time, uid string) string { return trashPrefix + oldestFirst(due) + uid }

// collectKey has the first sweep after due delete those of the blobs of a conversation or a base that nothing holds.
func collectKey(due time.Time, id string) string { return collectPrefix + oldestFirst(due) + id }

func callerScope(caller string) string { return url.PathEscape(caller) + "/" }

func agentScope(caller, agent string) string {
	return callerScope(caller) + url.PathEscape(agent) + "/"
}

func jobIndexes(j *job.Job) []string {
	if j == nil {
		return nil
	}
	caller := j.Conversation.Caller
	class := ClassOf(j)
	position := newestFirst(j.AcceptedAt) + j.ID
	keys := []string{duePrefix + oldestFirst(j.Due) + j.ID}
	if !j.Request.Kind.IsOneShot() {
		keys = append(keys, turnsPrefix+j.ConversationUID+"/"+string(class)+"/"+position)
	}
	if j.Archived {
		return keys
	}
	scopes := []Scope{Everyone, OfCaller(caller)}
	if folder := j.Request.Client.Folder; folder != "" {
		scopes = append(scopes, InFolder(caller, folder))
	}
	for _, scope := range scopes {
		keys = append(keys, scope.prefix(j.Conversation.Agent, class)+position)
	}
	if j.State == job.Parked {
		keys = append(keys, parkedPrefix+callerScope(caller)+oldestFirst(j.AcceptedAt)+j.ID)
	}
	return keys
}

// isListed reports whether a conversation shows in its caller's list, and counts against that caller's limits.
func isListed(c *job.Conversation) bool { return c != nil && !c.OneShot && !c.Expired }

func conversationIndexes(c *job.Conversation) []string {
	if !isListed(c) {
		return nil
	}
	recent := recentPrefix + agentScope(c.Address.Caller, c.Address.Agent) + newestFirst(c.UpdatedAt) + hash(c.Address.ID)
	return append(sessionIndexes(c), recent)
}

// oldestFirst and newestFirst return a key part that sorts by time.
func oldestFirst(t time.Time) string { return fmt.Sprintf("%016x/", t.UnixMicro()) }
func newestFirst(t time.Time) string { return fmt.Sprintf("%016x/", math.MaxInt64-t.UnixMicro()) }

// lastPart returns what an index key points at.
func lastPart(key string) string { return key[strings.LastIndexByte(key, '/')+1:] }

// jobKeysOf returns the keys of the jobs that those index keys point at.
func jobKeysOf(indexKeys []string) []string {
	keys := make([]string, len(indexKeys))
	for i, key := range indexKeys {
		keys[i] = jobKey(lastPart(key))
	}
	return keys
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
