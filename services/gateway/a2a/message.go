package a2a

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strings"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/gateway/arguments"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// metadataArguments are what a message's metadata may hold. The request ID comes from its messageId, and attachments are parts.
var metadataArguments = arguments.Of[api.MessageOptions]().Without("request_id").Without("attachments")

var requestIDPrefix = regexp.MustCompile(`^a2a/[0-9a-f]{16}/`)

func checkMessage(request *sdk.SendMessageRequest) error {
	message := request.Message
	if message == nil || message.ID == "" || len(message.Parts) == 0 || message.Role != sdk.MessageRoleUser {
		return sdk.NewError(sdk.ErrInvalidParams, "a message needs a messageId, the user's role and at least one part")
	}
	return nil
}

// argumentsOf returns what a checked message asks of the connection's agent.
func argumentsOf(request *sdk.SendMessageRequest, conn service.Connection) (api.SendMessage, error) {
	message := request.Message
	prompt, attached, err := contentOf(message)
	if err != nil {
		return api.SendMessage{}, err
	}
	if err := conn.CheckText(prompt); err != nil { // hashing it takes several copies
		return api.SendMessage{}, sdk.NewError(sdk.ErrInvalidParams, err.Error())
	}
	metadata := metadataOf(request)
	options, _, err := metadataArguments.Decode(reencode(metadata)) // metadata may hold other programs' keys too
	if err != nil {
		return api.SendMessage{}, sdk.NewError(sdk.ErrInvalidParams, err.Error())
	}
	args := api.SendMessage{Agent: conn.Caller.Agents[0], Text: prompt, ContextID: message.ContextID, MessageOptions: options}
	args.Attached = attached
	args.RequestID = requestIDOf(message.ID, args, metadata)
	return args, nil
}

// metadataOf lets the message's own metadata override the request's.
func metadataOf(request *sdk.SendMessageRequest) map[string]any {
	metadata := map[string]any{}
	maps.Copy(metadata, request.Metadata)
	maps.Copy(metadata, request.Message.Metadata)
	return metadata
}

// dropContent drops a request's content, which the library keeps for as long as the call waits.
func dropContent(request *sdk.SendMessageRequest) {
	request.Metadata = nil
	request.Message.Metadata = nil
	request.Message.Parts = nil
}

// requestIDOf makes a message that is sent again run only once. It includes a hash of the content,
// because some clients number their messages anew in each conversation. Jobs store the result, so the hashed form must not change.
func requestIDOf(messageID string, args api.SendMessage, metadata map[string]any) string {
	content := maps.Clone(metadata)
	content["agent"] = args.Agent
	content["text"] = args.Text
	content["context_id"] = args.ContextID
	if len(args.Attachments) > 0 {
		content["attachments"] = args.Attachments
	}
	return fmt.Sprintf("a2a/%.8x/%s", sha256.Sum256(reencode(content)), messageID)
}

// messageIDOf undoes requestIDOf. It returns any other request ID as it is.
func messageIDOf(requestID string) string { return requestIDPrefix.ReplaceAllString(requestID, "") }

// contentOf returns a message's text and its files. A message of files alone gets a text that says so.
func contentOf(message *sdk.Message) (string, api.Attached, error) {
	errUnsupported := sdk.NewError(sdk.ErrUnsupportedContentType, "a part must hold text, data or a file's bytes: no URL is fetched")
	var texts []string
	var attached api.Attached
	for _, part := range message.Parts {
		if part == nil {
			return "", api.Attached{}, errUnsupported
		}
		switch content := part.Content.(type) {
		case sdk.Text:
			texts = append(texts, string(content))
		case sdk.Data:
			texts = append(texts, string(reencode(content.Value)))
		case sdk.Raw:
			attached.Attachments = append(attached.Attachments, api.NewAttachment(part.Filename, content))
		default:
			return "", api.Attached{}, errUnsupported
		}
	}
	if len(texts) == 0 {
		return "Look at the attachments.", attached, nil
	}
	return strings.Join(texts, "\n\n"), attached, nil
}

// reencode returns the JSON of a value that was decoded from JSON, which cannot fail.
func reencode(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}
