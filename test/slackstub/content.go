package slackstub

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

const (
	maxPostChars   = 40_000 // longer text is cut
	maxUpdateBytes = 4_000
)

// Attachment is a secondary part of a message, shown beside a coloured bar.
type Attachment struct {
	Color    string  `json:"color,omitempty"`
	Fallback string  `json:"fallback,omitempty"`
	Text     string  `json:"text,omitempty"`
	Blocks   []Block `json:"blocks,omitempty"`
}

// content is what a post, an edit or a response puts in a message.
type content struct {
	Text        string
	Blocks      []Block
	Attachments []Attachment
	linkNames   bool // bare @names in Text are live
}

// typed is text as Slack's client sends it for a person.
func typed(text string) content {
	return content{Text: strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text), linkNames: true}
}

// parseContent checks a message's text, and its blocks and attachments as JSON.
func (s *Server) parseContent(text string, blocks, attachments []byte) (content, error) {
	c := content{Text: text}
	if runes := []rune(text); len(runes) > maxPostChars {
		c.Text = string(runes[:maxPostChars])
	}
	var err error
	if c.Blocks, err = parseBlocks(blocks); err != nil {
		return c, err
	}
	if err = s.attachPictures(c.Blocks); err != nil {
		return c, err
	}
	var parts []struct {
		Attachment
		Blocks json.RawMessage `json:"blocks"`
	}
	if len(attachments) > 0 && json.Unmarshal(attachments, &parts) != nil {
		return c, refuse("invalid_attachments")
	}
	for _, part := range parts {
		if part.Attachment.Blocks, err = parseBlocks(part.Blocks); err != nil {
			return c, refusef("invalid_attachments", "%v", err)
		}
		c.Attachments = append(c.Attachments, part.Attachment)
	}
	if c.Text == "" && len(c.Blocks) == 0 && len(c.Attachments) == 0 {
		return c, refuse("no_text")
	}
	return c, nil
}

// shown gives the blocks that a reader sees: the message's own, or else its text as one section.
func shown(text string, blocks []Block) []Block {
	if len(blocks) > 0 || text == "" {
		return blocks
	}
	verbatim := true
	return []Block{{Type: "section", Text: &Text{Type: mrkdwn, Text: text, Verbatim: &verbatim}}}
}

// fill sets a message's content and all that follows from it. It never writes to a slice that a snapshot may hold.
func (s *Server) fill(m *Message, body content) {
	m.Text, m.Blocks, m.Attachments, m.Buttons = body.Text, body.Blocks, body.Attachments, nil
	pings := slices.Concat(m.Pings, s.mentions(body.Text, body.linkNames))
	blocks := shown(m.Text, m.Blocks)
	for _, a := range m.Attachments {
		blocks = slices.Concat(blocks, shown(a.Text, a.Blocks))
	}
	var lines []string
	for _, block := range blocks {
		for _, e := range block.parts() {
			switch e.Type {
			case "button":
				m.Buttons = append(m.Buttons, Button{e.Text.Text, block.BlockID, e.ActionID, e.Value, e.Style, e.URL})
				lines = append(lines, "["+e.Text.Text+"]")
			case "image":
				lines = append(lines, e.AltText)
			case mrkdwn:
				pings = append(pings, s.mentions(e.Text.Text, e.Text.Verbatim == nil || !*e.Text.Verbatim)...)
				fallthrough
			default:
				for _, p := range format(*e.Text, s.displayName) {
					lines = append(lines, p.String())
				}
			}
		}
	}
	slices.Sort(pings)
	m.Pings, m.visible = slices.Compact(pings), strings.Join(lines, "\n")
}

var (
	taggedMention = regexp.MustCompile(`<(?:!(here|channel|everyone)|(?:@|!subteam\^)([^|>]+))(?:\|[^>]*)?>`)
	bareMention   = regexp.MustCompile(`\B@([\w-]+)`)
)

// mentions lists whom text would ping. It errs towards a ping: one inside code counts too.
func (s *Server) mentions(text string, bare bool) []string {
	var pings []string
	for _, match := range taggedMention.FindAllStringSubmatch(text, -1) {
		if match[1] != "" {
			pings = append(pings, "@"+match[1])
		} else {
			pings = append(pings, match[2])
		}
	}
	if !bare {
		return pings
	}
	for _, match := range bareMention.FindAllStringSubmatch(text, -1) {
		if u, ok := s.user(match[1]); ok && u.Name == match[1] {
			pings = append(pings, u.ID)
		} else if slices.Contains([]string{"here", "channel", "everyone"}, match[1]) {
			pings = append(pings, match[0])
		}
	}
	return pings
}
