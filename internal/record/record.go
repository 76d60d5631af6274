// Package record holds what rollcall stores about workloads, and what its
// trackers tell the rest of it. Every type here is a stored format.
package record

import (
	"time"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Record is everything remembered of one workload. Only its tracker writes it.
type Record struct {
	Workload    rollout.Workload     `json:"workload"`
	Version     watchers.Version     `json:"version"`
	Held        string               `json:"held,omitempty"`
	Preferences watchers.Preferences `json:"preferences,omitzero"`
	// GoneAt is when the workload was found deleted.
	GoneAt time.Time `json:"gone_at,omitzero"`
	// Preexisting marks one that was there at first sight, until it has been judged.
	Preexisting bool `json:"preexisting,omitempty"`
	// Current is the latest rollout; nil until there has been one to judge.
	Current *Tracked `json:"current,omitempty"`
	// Past are the rollouts before it, newest first.
	Past []Outcome `json:"past,omitempty"`

	// Serial numbers the workload's updates.
	Serial uint64 `json:"serial"`
	// Outbox holds updates that are decided but perhaps not yet published.
	Outbox []Update `json:"outbox,omitempty"`
	// EventSequence is the stream sequence of the workload's last event before those in Outbox.
	EventSequence uint64 `json:"event_sequence,omitempty"`
	// Request is the last action that rollcall took on the workload.
	Request *Request `json:"request,omitempty"`
	// Claim is the last change that a plan made to what the workload runs.
	Claim *Claim `json:"claim,omitempty"`
}

// Claim gives the rollout that an edit begins to the run that made it.
type Claim struct {
	Edit string     `json:"edit"`
	Run  rollout.ID `json:"run"`
	At   time.Time  `json:"at"`
	// Rollout is empty until it has begun.
	Rollout rollout.ID `json:"rollout,omitempty"`
}

// Tracked is a rollout with what the tracker needs to follow it.
type Tracked struct {
	Rollout   rollout.Rollout `json:"rollout"`
	Life      string          `json:"life"`
	Key       string          `json:"key"`
	Content   string          `json:"content"`
	Described bool            `json:"described,omitempty"`
	Unproven  bool            `json:"unproven,omitempty"`
	Offer     Offer           `json:"offer,omitzero"`
	// MovedAt is when the rollout last made progress, and Best its furthest so far.
	MovedAt time.Time `json:"moved_at,omitzero"`
	Best    int       `json:"best,omitempty"`
	// BadSince is when it last went from well to failing or failed.
	BadSince time.Time `json:"bad_since,omitzero"`
	// ClearSince is when a failing rollout last stopped showing its fault.
	ClearSince time.Time `json:"clear_since,omitzero"`
	// Reminders counts those sent since the rollout began to wait.
	Reminders int `json:"reminders,omitempty"`
}

// Offer is what can be done about a rollout now.
type Offer struct {
	Verbs []watchers.Verb `json:"verbs,omitempty"`
	// RollbackTo is the last good revision, if one is known.
	RollbackTo string `json:"rollback_to,omitempty"`
}

// Outcome is the little that is kept of an earlier rollout.
type Outcome struct {
	ID         rollout.ID    `json:"id"`
	PlatformID string        `json:"platform_id,omitempty"`
	Life       string        `json:"life"`
	Revision   string        `json:"revision"`
	Content    string        `json:"content"`
	State      rollout.State `json:"state"`
	Health     Health        `json:"health,omitempty"`
	Images     []string      `json:"images,omitempty"`
	StartedAt  time.Time     `json:"started_at"`
	EndedAt    time.Time     `json:"ended_at"`
	// Relapse comes after the rollout's last event, so the stream lacks it.
	Relapse *rollout.Cause `json:"relapse,omitempty"`
}

// Health is what a rollout showed about its revision.
type Health string

// What can be known of a revision.
const (
	Unknown    Health = ""
	Good       Health = "good"
	Bad        Health = "failed"
	RolledBack Health = "rolled_back"
)

// Request is an action that rollcall took, kept so that its effects are
// credited to whoever asked.
type Request struct {
	ID   string        `json:"id"`
	Verb watchers.Verb `json:"verb"`
	By   Person        `json:"by"`
	At   time.Time     `json:"at"`
	// Rollout is the one that was current when it was taken.
	Rollout rollout.ID `json:"rollout"`
	To      string     `json:"to,omitempty"`
	Content string     `json:"content,omitempty"`
	// Unfinished is what it left for a person to do.
	Unfinished watchers.Unfinished `json:"unfinished,omitempty"`
}

// Person is whoever asks for something.
type Person struct {
	// SlackID is empty for someone at a terminal.
	SlackID string `json:"slack_id,omitempty"`
	Name    string `json:"name"`
	// Automatic is true for rollcall itself.
	Automatic bool `json:"automatic,omitempty"`
}

// String returns the name, and the Slack id where there is one, since names change.
func (p Person) String() string {
	if p.SlackID == "" {
		return p.Name
	}
	return p.Name + " (" + p.SlackID + ")"
}

// Cluster is what is remembered of a cluster. Only its tracker writes it.
type Cluster struct {
	Name string `json:"name"`
	// Sights has an entry for each scope whose first sight is complete.
	Sights []FirstSight `json:"sights,omitempty"`
}

// FirstSight is when a scope was first listed. What ended before that is history.
type FirstSight struct {
	Scope watchers.Scope `json:"scope"`
	At    time.Time      `json:"at"`
}
