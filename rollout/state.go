package rollout

// State is where a rollout stands.
type State string

// The states of a rollout.
const (
	// Progressing is under way, with nothing wrong seen.
	Progressing State = "progressing"
	// Paused is held by a person or a controller.
	Paused State = "paused"
	// AwaitingPromotion has healthy canaries that wait for a decision.
	AwaitingPromotion State = "awaiting_promotion"
	// Failing shows a fault in the new revision; the platform has not given up.
	Failing State = "failing"
	// Failed was given up by the platform, or was replaced or aborted while failing.
	Failed State = "failed"
	// Succeeded has all wanted instances healthy on the new revision.
	Succeeded State = "succeeded"
	// Superseded was replaced by a newer rollout while nothing was wrong.
	Superseded State = "superseded"
	// Cancelled lost its workload, or was aborted while nothing was wrong.
	Cancelled State = "cancelled"
)

// States lists every state, those in flight first.
func States() []State {
	return []State{Progressing, Paused, AwaitingPromotion, Failing, Failed, Succeeded, Superseded, Cancelled}
}

// Final reports whether the rollout has ended. Of the final states only Failed
// can still change, when the platform finishes the rollout after all.
func (s State) Final() bool {
	return s == Failed || s == Succeeded || s == Superseded || s == Cancelled
}

// Bad reports whether the state is Failing or Failed.
func (s State) Bad() bool {
	return s == Failing || s == Failed
}

// Waiting reports whether the rollout will not move until someone decides.
func (s State) Waiting() bool {
	return s == Paused || s == AwaitingPromotion
}

// CanBecome reports whether a change from s to next is legal.
func (s State) CanBecome(next State) bool {
	if s.Final() {
		return s == Failed && next == Succeeded
	}
	return s != next
}
