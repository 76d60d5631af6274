package nomad

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

const streamPath = "/v1/event/stream?topic=Job&topic=Deployment&topic=Allocation&topic=Evaluation"

// errNoGreeting is how a denied stream shows: it answers 200 and then sends
// nothing, where a permitted one sends a heartbeat at once.
var errNoGreeting = errors.New("the event stream sent nothing")

// stream is an open event stream. The api package's own hides heartbeats, so it
// cannot notice silence, and it decodes whole jobs.
type stream struct {
	body    io.ReadCloser
	decoder *json.Decoder
	cancel  context.CancelFunc
}

// frame is one Raft write, or a heartbeat. It leaves out all that could be secret.
type frame struct {
	Events []struct {
		Type    string
		Payload struct {
			Job *struct {
				ID, Namespace, Type string
				JobModifyIndex      uint64
			}
			Deployment, Allocation, Evaluation *struct{ JobID, Namespace string }
		}
	}
}

// hint says that something happened to a job.
type hint struct {
	job jobName
	// specIndex is the Raft index of the job's specification, if the event shows it.
	specIndex uint64
	removed   bool
}

// openStream returns once Nomad has shown, within patience, that it permits the stream.
func (c *client) openStream(ctx context.Context, namespace string, patience time.Duration) (*stream, error) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(requestTimeout, cancel)
	body, err := c.streams.Raw().Response(streamPath, c.query(ctx, namespace))
	if !timer.Stop() && err != nil {
		err = context.DeadlineExceeded
	}
	if err != nil {
		cancel()
		if denied(err) {
			return nil, errNoGreeting
		}
		return nil, c.explain(err, readJob, namespace)
	}
	s := &stream{body: body, decoder: json.NewDecoder(body), cancel: cancel}
	// Should this frame hold events, the list that follows every connect covers them.
	if _, err := s.next(patience); err != nil {
		s.close()
		return nil, errNoGreeting
	}
	return s, nil
}

func (s *stream) close() {
	s.cancel()
	_ = s.body.Close()
}

func (s *stream) next(patience time.Duration) (frame, error) {
	var f frame
	timer := time.AfterFunc(patience, s.cancel)
	err := s.decoder.Decode(&f)
	if !timer.Stop() {
		return f, fmt.Errorf("silent for %s", patience)
	}
	return f, err
}

// forward sends a hint for each event until the stream breaks, or is silent for too long.
func (s *stream) forward(ctx context.Context, hints chan<- hint, silence time.Duration) error {
	defer s.close()
	for {
		f, err := s.next(silence)
		if err != nil {
			return fmt.Errorf("lost Nomad's event stream (%w): if this lasts, check the agent and any proxy in front of it", err)
		}
		for _, event := range f.Events {
			var h hint
			payload := event.Payload
			if job := payload.Job; job != nil && rollsOut(job.Type) {
				h = hint{jobName{job.Namespace, job.ID}, job.JobModifyIndex, strings.HasSuffix(event.Type, "Deregistered")}
			} else if part := cmp.Or(payload.Deployment, payload.Allocation, payload.Evaluation); part != nil {
				h = hint{job: jobName{part.Namespace, part.JobID}}
			} else {
				continue
			}
			select {
			case hints <- h:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}
