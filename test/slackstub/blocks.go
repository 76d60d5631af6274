package slackstub

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const (
	mrkdwn    = "mrkdwn"
	plainText = "plain_text"
)

// Block is a Block Kit section, context, actions, header, divider or image block.
type Block struct {
	Type      string     `json:"type"`
	BlockID   string     `json:"block_id,omitempty"`
	Text      *Text      `json:"text,omitempty"`
	Fields    []Text     `json:"fields,omitempty"`
	Accessory *Element   `json:"accessory,omitempty"`
	Elements  []Element  `json:"elements,omitempty"`
	Title     *Text      `json:"title,omitempty"`
	ImageURL  string     `json:"image_url,omitempty"`
	SlackFile *SlackFile `json:"slack_file,omitempty"`
	AltText   string     `json:"alt_text,omitempty"`
}

// Element is a button, an image or, in a context block, a text object held in Text.
type Element struct {
	Type     string   `json:"type"`
	Text     *Text    `json:"text,omitempty"`
	ActionID string   `json:"action_id,omitempty"`
	Value    string   `json:"value,omitempty"`
	URL      string   `json:"url,omitempty"`
	Style    string   `json:"style,omitempty"`
	Confirm  *Confirm `json:"confirm,omitempty"`
	ImageURL string   `json:"image_url,omitempty"`
	AltText  string   `json:"alt_text,omitempty"`
}

// Text is a plain_text or mrkdwn text object.
type Text struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Emoji    *bool  `json:"emoji,omitempty"`
	Verbatim *bool  `json:"verbatim,omitempty"`
}

// Confirm is the dialog that a button shows before it acts.
type Confirm struct {
	Title   *Text  `json:"title"`
	Text    *Text  `json:"text"`
	Confirm *Text  `json:"confirm"`
	Deny    *Text  `json:"deny"`
	Style   string `json:"style,omitempty"`
}

// The properties that each type may have besides "type". Slack refuses any other.
var (
	blockProperties = map[string]string{
		"section": "block_id text fields accessory expand",
		"context": "block_id elements",
		"actions": "block_id elements",
		"header":  "block_id text",
		"divider": "block_id",
		"image":   "block_id title image_url slack_file alt_text",
	}
	elementProperties = map[string]string{
		"button": "text action_id value url style confirm accessibility_label",
		"image":  "image_url alt_text",
	}
	textProperties = map[string]string{plainText: "text emoji", mrkdwn: "text verbatim"}
)

// UnmarshalJSON refuses unknown types and properties.
func (b *Block) UnmarshalJSON(data []byte) error {
	type plain Block
	return decodeStrictly(data, blockProperties, (*plain)(b))
}

// UnmarshalJSON refuses unknown types and properties.
func (t *Text) UnmarshalJSON(data []byte) error {
	type plain Text
	return decodeStrictly(data, textProperties, (*plain)(t))
}

// UnmarshalJSON refuses unknown types and properties.
func (e *Element) UnmarshalJSON(data []byte) error {
	if e.Type = typeOf(data); e.isText() {
		return json.Unmarshal(data, &e.Text)
	}
	type plain Element
	return decodeStrictly(data, elementProperties, (*plain)(e))
}

// MarshalJSON writes a text element as the bare text object that it was.
func (e Element) MarshalJSON() ([]byte, error) {
	if e.isText() {
		return json.Marshal(e.Text)
	}
	type plain Element
	return json.Marshal(plain(e))
}

func (e Element) isText() bool { return e.Type == mrkdwn || e.Type == plainText }

func typeOf(data []byte) string {
	var head struct{ Type string }
	_ = json.Unmarshal(data, &head) // anything but an object has no type, and is refused for that
	return head.Type
}

func decodeStrictly[T any](data []byte, properties map[string]string, into *T) error {
	kind := typeOf(data)
	allowed, known := properties[kind]
	if !known {
		return fmt.Errorf("unsupported type: %q", kind)
	}
	var object map[string]json.RawMessage
	if err := json.Unmarshal(data, &object); err != nil {
		return err
	}
	for key := range object {
		if key != "type" && !slices.Contains(strings.Fields(allowed), key) {
			return fmt.Errorf("invalid additional property on %s: %s", kind, key)
		}
	}
	return json.Unmarshal(data, into)
}

// parts lists a block's texts, images and buttons in reading order.
func (b Block) parts() []Element {
	var parts []Element
	for _, t := range []*Text{b.Title, b.Text} {
		if t != nil {
			parts = append(parts, Element{Type: t.Type, Text: t})
		}
	}
	for _, field := range b.Fields {
		parts = append(parts, Element{Type: field.Type, Text: &field})
	}
	if b.Type == "image" {
		parts = append(parts, Element{Type: "image", ImageURL: b.ImageURL, AltText: b.AltText})
	}
	if b.Accessory != nil {
		parts = append(parts, *b.Accessory)
	}
	return append(parts, b.Elements...)
}
