package watchers

import "context"

// Checker is a Platform that can try its rights without changing anything.
type Checker interface {
	// Rights is called once the cluster is known to be in view.
	Rights(ctx context.Context) ([]Right, error)
}

// Right is what some feature needs of a platform's credentials.
type Right struct {
	Purpose Purpose
	// Of names the kind that the right is for, if it is not for all of them.
	Of string
	// Optional marks a right that nobody may want, whose lack is therefore no fault.
	Optional bool
	// Lack says what is missing and how to grant it; empty if nothing is.
	Lack string
	// Untried names whatever cannot be tried without doing it.
	Untried string
}

// Purpose is what a right is for. It reads well after "rights to".
type Purpose string

// The purposes of rights.
const (
	ToWatch    Purpose = "watch"
	ToAct      Purpose = "act"
	ToShowLogs Purpose = "show logs"
)
