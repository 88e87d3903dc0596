package scripted

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"image/png"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// PoisonCommand is a shell command whose output makes the API refuse every request that contains it.
// The command's own text does not, so the refusal comes only after the tool has run.
const PoisonCommand = "echo poisoned-result | tr a-z A-Z"

const poisonedResult = "POISONED-RESULT"

// Request is one model request, in a form that is the same for every vendor.
type Request struct {
	Vendor string
	Model  string
	// Effort is the reasoning effort that the CLI asked for.
	Effort string
	// Key is the API key that came with the request.
	Key string
	// Prompts are the user's messages, without the messages that the CLI adds itself.
	Prompts []string
	// Results are all the tool results in the conversation.
	Results []string
	// Fresh are the tool results since the last prompt.
	Fresh []string
	// Images are those in the user's messages, in base64.
	Images []string
	// Attempt counts the earlier requests for the same step, which are those with the same model,
	// prompts and number of results. Conversations that are alike in all three share the count.
	Attempt int

	// At, URL, Header and Body describe the HTTP request as it arrived.
	At     time.Time
	URL    string
	Header http.Header
	Body   string

	// unstreamed is set if the CLI asked for one JSON body instead of a stream of events.
	unstreamed bool
}

// Prompt returns the last prompt, or "" if there is none.
func (r *Request) Prompt() string {
	if len(r.Prompts) == 0 {
		return ""
	}
	return r.Prompts[len(r.Prompts)-1]
}

// addedByCLI matches the messages that CLIs send in the user's role although no user wrote them.
// A vendor's parser may filter out more of them before it calls addPrompt.
var addedByCLI = regexp.MustCompile(`^\s*(<system-reminder>|<environment_context>|<session_context>|<turn_aborted>|# AGENTS.md` +
	`|<local-command-|<command-name>` +
	`|\[Request interrupted|\[System:|System: |Your response above was stopped|Output token limit hit)`)

// addPrompt begins a new turn, unless the text is empty or was added by the CLI.
func (r *Request) addPrompt(text string) {
	if text == "" || addedByCLI.MatchString(text) {
		return
	}
	r.Prompts = append(r.Prompts, text)
	r.Fresh = nil
}

func (r *Request) addResult(text string) {
	r.Results = append(r.Results, text)
	r.Fresh = append(r.Fresh, text)
}

// isPoisoned reports whether the conversation contains something that the API always refuses.
func (r *Request) isPoisoned() bool {
	return anyContains(r.Prompts, "[[poison]]") || anyContains(r.Results, poisonedResult) || slices.ContainsFunc(r.Images, isBrokenPNG)
}

func isBrokenPNG(encoded string) bool {
	content, _ := base64.StdEncoding.DecodeString(encoded)
	_, err := png.Decode(bytes.NewReader(content))
	return err != nil && http.DetectContentType(content) == "image/png"
}

// addImages takes those of a user's message.
func (r *Request) addImages(blocks content) {
	for _, b := range blocks {
		_, inURL, _ := strings.Cut(b.ImageURL, ";base64,")
		if image := cmp.Or(b.Source.Data, inURL); image != "" {
			r.Images = append(r.Images, image)
		}
	}
}

func anyContains(texts []string, part string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, part) })
}

// apiKey returns the key from the vendor's own header, or else the bearer token.
func apiKey(r *http.Request, vendorHeader string) string {
	return cmp.Or(r.Header.Get(vendorHeader), bearerToken(r))
}

func bearerToken(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// content is a message's content. The APIs accept either a list of blocks or a plain string,
// which is decoded as one text block.
type content []block

type block struct {
	Type    string  `json:"type"`
	Text    string  `json:"text"`
	Content content `json:"content"`
	// Anthropic's images have a Source, and OpenAI's an ImageURL.
	Source   struct{ Data string } `json:"source"`
	ImageURL string                `json:"image_url"`
	// Encrypted is what this model gave as a message to another agent, which the real API would have sealed.
	Encrypted string `json:"encrypted_content"`
}

func (c *content) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*c = content{{Type: "text", Text: text}}
		return nil
	}
	return json.Unmarshal(data, (*[]block)(c))
}

// text joins the blocks' texts with newlines.
func (c content) text() string {
	texts := make([]string, len(c))
	for i, b := range c {
		texts[i] = b.Text + b.Encrypted
	}
	return strings.Join(texts, "\n")
}
