package rollout

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// ContentType is the Content-Type header of an event.
const ContentType = "application/cloudevents+json"

const typePrefix = "rollcall.rollout."

// Event is one state change, as a CloudEvents 1.0 event in structured JSON.
type Event struct {
	SpecVersion     string    `json:"specversion"`
	ID              string    `json:"id"`
	Source          string    `json:"source"`
	Type            string    `json:"type"`
	Subject         string    `json:"subject"`
	Time            time.Time `json:"time"`
	DataContentType string    `json:"datacontenttype"`
	Data            Rollout   `json:"data"`
}

// NewEvent returns the event for r's latest state change. The same change
// always gives the same ID.
func NewEvent(r Rollout) Event {
	return Event{
		SpecVersion:     "1.0",
		ID:              string(r.ID) + "-" + strconv.Itoa(r.Transition),
		Source:          "/rollcall/" + url.PathEscape(r.Workload.Cluster),
		Type:            typePrefix + string(r.State),
		Subject:         r.Workload.String(),
		Time:            r.ChangedAt,
		DataContentType: "application/json",
		Data:            r,
	}
}

// ParseEvent decodes a message of the stream. It ignores fields that it does
// not know, so it also reads the events of later releases.
func ParseEvent(payload []byte) (Event, error) {
	var e Event
	if err := json.Unmarshal(payload, &e); err != nil {
		return Event{}, fmt.Errorf("not a rollout event: %w", err)
	}
	if !strings.HasPrefix(e.Type, typePrefix) {
		return Event{}, fmt.Errorf("not a rollout event: its type is %q", e.Type)
	}
	return e, nil
}
