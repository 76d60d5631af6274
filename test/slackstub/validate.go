package slackstub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxBlocksChars bounds the blocks of a message as JSON. Slack publishes no figure, and has refused 11,341.
const maxBlocksChars = 11_000

// parseBlocks decodes and checks blocks, and makes up the IDs that were left out, as Slack does.
func parseBlocks(data []byte) ([]Block, error) {
	if len(data) == 0 {
		return nil, nil
	}
	var raw []json.RawMessage
	if json.Unmarshal(data, &raw) != nil {
		return nil, refuse("invalid_blocks_format")
	}
	if len(raw) > 50 {
		return nil, refusef("invalid_blocks", "no more than 50 blocks allowed, got %d", len(raw))
	}
	blocks := make([]Block, len(raw))
	blockIDs := map[string]bool{}
	for i := range blocks {
		b := &blocks[i]
		var v validator
		if err := json.Unmarshal(raw[i], b); err != nil {
			v.require(false, "%v", err)
		} else {
			b.BlockID = cmp.Or(b.BlockID, fmt.Sprintf("auto%d", i))
			v.id("block_id", b.BlockID, blockIDs)
			v.block(b)
		}
		if len(v.problems) > 0 {
			return nil, refusef("invalid_blocks", "%s [json-pointer:/blocks/%d]", strings.Join(v.problems, "; "), i)
		}
	}
	// A \uXXXX escape stands for one character.
	if size := utf8.RuneCount(data) - 5*strings.Count(string(data), `\u`); size > maxBlocksChars {
		return nil, refusef("msg_blocks_too_long", "%d characters, over %d", size, maxBlocksChars)
	}
	return blocks, nil
}

// validator gathers the problems of one block.
type validator struct{ problems []string }

func (v *validator) require(ok bool, format string, args ...any) {
	if !ok {
		v.problems = append(v.problems, fmt.Sprintf(format, args...))
	}
}

func (v *validator) block(b *Block) {
	switch b.Type {
	case "section":
		v.require(b.Text != nil || len(b.Fields) > 0, "a section needs text or fields")
		v.require(len(b.Fields) <= 10, "no more than 10 fields allowed")
		if b.Text != nil {
			v.text("text", b.Text, 3000)
		}
		for _, field := range b.Fields {
			v.text("field", &field, 2000)
		}
		if b.Accessory != nil {
			v.element(b.Accessory, map[string]bool{}, "button", "image")
		}
	case "header":
		v.plain("text", b.Text, 150)
	case "context":
		v.elements(b.Elements, 10, mrkdwn, plainText, "image")
	case "actions":
		v.elements(b.Elements, 25, "button")
	case "image":
		if b.SlackFile == nil {
			v.image(b.ImageURL, b.AltText)
		} else {
			v.require(b.ImageURL == "", "an image has image_url or slack_file, not both")
			v.length("alt_text", b.AltText, 1, 2000)
		}
		if b.Title != nil {
			v.plain("title", b.Title, 2000)
		}
	}
}

func (v *validator) elements(elements []Element, most int, types ...string) {
	v.require(len(elements) >= 1 && len(elements) <= most, "needs 1 to %d elements, got %d", most, len(elements))
	actionIDs := map[string]bool{}
	for i := range elements {
		v.element(&elements[i], actionIDs, types...)
	}
}

func (v *validator) element(e *Element, actionIDs map[string]bool, types ...string) {
	v.require(slices.Contains(types, e.Type), "an element of type %q is not allowed here", e.Type)
	switch e.Type {
	case "image":
		v.image(e.ImageURL, e.AltText)
	case "button":
		e.ActionID = cmp.Or(e.ActionID, fmt.Sprintf("auto%d", len(actionIDs)))
		v.id("action_id", e.ActionID, actionIDs)
		v.plain("button text", e.Text, 75)
		v.length("value", e.Value, 0, 2000)
		v.style(e.Style)
		if e.URL != "" {
			v.url("url", e.URL)
		}
		if c := e.Confirm; c != nil {
			v.plain("confirm title", c.Title, 100)
			v.text("confirm text", c.Text, 300)
			v.plain("confirm button", c.Confirm, 30)
			v.plain("deny button", c.Deny, 30)
			v.style(c.Style)
		}
	default:
		v.text("text", e.Text, 3000)
	}
}

func (v *validator) image(address, altText string) {
	v.url("image_url", address)
	v.length("alt_text", altText, 1, 2000)
}

func (v *validator) url(name, address string) {
	v.length(name, address, 1, 3000)
	u, err := url.Parse(address)
	v.require(err == nil && u.IsAbs(), "%s is not a URL", name)
}

func (v *validator) style(style string) {
	v.require(style == "" || style == "primary" || style == "danger", "style must be primary or danger")
}

func (v *validator) id(name, id string, seen map[string]bool) {
	v.length(name, id, 1, 255)
	v.require(!seen[id], "%s %q already exists", name, id)
	seen[id] = true
}

func (v *validator) plain(name string, t *Text, most int) {
	v.text(name, t, most)
	v.require(t == nil || t.Type == plainText, "%s must be plain_text", name)
}

func (v *validator) text(name string, t *Text, most int) {
	v.require(t != nil, "%s is missing", name)
	if t != nil {
		v.length(name, t.Text, 1, most)
	}
}

func (v *validator) length(name, text string, least, most int) {
	n := utf8.RuneCountInString(text)
	v.require(n >= least && n <= most, "%s must have %d to %d characters, got %d", name, least, most, n)
}
