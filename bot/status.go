package bot

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// statusData is an event's data, with what only a status adds.
type statusData struct {
	rollout.Rollout
	Stale     bool                `json:"stale,omitempty"`
	Instances []watchers.Instance `json:"instances,omitempty"`
}

func (s *session) status(ctx context.Context) (Reply, error) {
	q, err := s.resolveRollout(ctx)
	if err != nil {
		return Reply{}, err
	}
	r, stale := q.rollout, s.staleAbout(q.Workload)
	answer := statusData{Rollout: r, Stale: stale != nil}
	m := view.Message{Title: story.Headline(r, s.now)}
	if r.Transition == 0 && r.State == rollout.Succeeded && q.isCurrent() && !q.Gone {
		m = s.foundRunning(r)
	} else {
		story.Body(&m, r)
	}
	switch {
	case q.Gone:
		m.Add(view.Line{view.Textf("The workload was deleted %s.", story.Ago(q.record.GoneAt, s.now))})
	case !q.isCurrent():
		m.Add(view.Line{view.Textf("Revision %s has replaced it.", q.record.Current.Rollout.Revision)})
	default:
		m.Add(view.Line{view.Text(story.Capital(q.record.Held))})
		m.Buttons = story.Buttons(r, q.record.Current.Offer)
	}
	m.AddTable(groupTable(r))
	m.AddTable(regionTable(r))
	if s.request.Verbose {
		m.Buttons = slices.DeleteFunc(m.Buttons, func(b view.Button) bool { return strings.HasPrefix(b.Command, "status") })
		answer.Instances, err = ask(ctx, s.Bus, r.Workload.Cluster, agent.Of(r.Workload.Cluster).Instances, agent.Revision{Workload: r.Workload, Number: r.Revision})
		if err != nil {
			m.Add(view.Line{view.Textf("Its instances cannot be listed: %s", err)})
		}
		m.AddTable(s.instanceTable(answer.Instances))
	}
	m.AddAside(view.Join(story.Footer(r), view.Line{view.Text("started " + story.Ago(r.StartedAt, s.now))}), s.ids(r))
	reply := Reply{Message: m, Data: data(answer)}
	reply.markStale(stale)
	return reply, nil
}

// foundRunning describes a revision that had rolled out before rollcall first saw it.
// Its counts are from that moment, and say so.
func (s *session) foundRunning(r rollout.Rollout) view.Message {
	m := view.Message{Title: view.Join(view.Line{view.Bold(r.Workload.Name), view.Text(" runs revision " + r.Revision)}, view.Line{view.Text(r.Workload.Place())})}
	var counts view.Line
	if p := r.Progress; p.Unit != "" {
		counts = view.Line{view.Textf("%d of %s ready when counted %s", p.Ready, story.Count(p.Desired, p.Unit), story.Ago(r.ChangedAt, s.now))}
	}
	m.Add(view.Line{view.Code(strings.Join(r.Images, ", "))}, view.Join(counts, view.Line{view.Text(r.Progress.Note)}))
	return m
}

func (s *session) ids(r rollout.Rollout) view.Line {
	var full, platform view.Line
	if s.request.Verbose {
		full = view.Line{view.Text("full id " + string(r.ID))}
	}
	if id := r.PlatformID; id != "" {
		if !s.request.Verbose {
			id = rollout.ID(id).Short()
		}
		platform = view.Line{view.Textf("%s id %s", r.Workload.Platform, id)}
	}
	return view.Join(full, platform)
}

// groupTable has each column only where it applies to some group.
func groupTable(r rollout.Rollout) [][]string {
	type group = rollout.Group
	always := func(group) bool { return true }
	hasCanaries := func(g group) bool { return g.Canaries > 0 }
	hasDeadline := func(g group) bool { return !g.Deadline.IsZero() && !r.State.Final() }
	columns := []struct {
		heading string
		applies func(group) bool
		cell    func(group) string
	}{
		{"GROUP", always, func(g group) string { return g.Name }},
		{"AUTO REVERT", func(g group) bool { return g.AutoRevert }, func(g group) string { return yesNo(g.AutoRevert) }},
		{"PROMOTED", hasCanaries, func(g group) string { return onlyIf(hasCanaries(g), yesNo(g.Promoted)) }},
		{"DESIRED", always, func(g group) string { return strconv.Itoa(g.Desired) }},
		{"CANARIES", hasCanaries, func(g group) string { return strconv.Itoa(g.Canaries) }},
		{"PLACED", always, func(g group) string { return strconv.Itoa(g.Placed) }},
		{"HEALTHY", always, func(g group) string { return strconv.Itoa(g.Healthy) }},
		{"UNHEALTHY", always, func(g group) string { return strconv.Itoa(g.Unhealthy) }},
		{"PROGRESS DEADLINE", hasDeadline, func(g group) string { return onlyIf(hasDeadline(g), g.Deadline.UTC().Format("15:04:05 UTC")) }},
	}
	table := make([][]string, len(r.Progress.Groups)+1)
	for _, column := range columns {
		if !slices.ContainsFunc(r.Progress.Groups, column.applies) {
			continue
		}
		table[0] = append(table[0], column.heading)
		for i, g := range r.Progress.Groups {
			table[i+1] = append(table[i+1], column.cell(g))
		}
	}
	return table
}

func regionTable(r rollout.Rollout) [][]string {
	table := [][]string{{"REGION", "ID", "STATUS"}}
	for _, region := range r.Progress.Regions {
		table = append(table, []string{region.Name, rollout.ID(region.PlatformID).Short(), region.Status})
	}
	return table
}

func (s *session) instanceTable(instances []watchers.Instance) [][]string {
	table := [][]string{{"INSTANCE", "STATUS", "READY", "RESTARTS", "AGE", "NODE", "GROUP"}}
	for _, i := range instances {
		table = append(table, []string{i.ID, i.Status, yesNo(i.Ready), strconv.Itoa(i.Restarts), story.Span(s.now.Sub(i.CreatedAt)), i.Node, i.Group})
	}
	if !slices.ContainsFunc(instances, func(i watchers.Instance) bool { return i.Group != "" }) {
		for i, row := range table {
			table[i] = row[:len(row)-1]
		}
	}
	return table
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func onlyIf(applies bool, cell string) string {
	if applies {
		return cell
	}
	return "-"
}

// logs may show anything that a program printed, so it needs a right of its own and is audited.
func (s *session) logs(ctx context.Context) (Reply, error) {
	q, err := s.resolveRollout(ctx)
	if err != nil {
		return Reply{}, err
	}
	entry := s.newAuditEntry(q.Entry)
	if _, err := s.access.check(config.Logs, workloadSubject(q.Entry)); err != nil {
		return Reply{}, s.refuse(ctx, entry, err)
	}
	if err := s.record(ctx, entry, shown, ""); err != nil {
		return Reply{}, err
	}
	logs, err := ask(ctx, s.Bus, q.Workload.Cluster, agent.Of(q.Workload.Cluster).Logs, agent.Revision{Workload: q.Workload, Number: q.rollout.Revision})
	if err != nil {
		return Reply{}, err
	}
	title := view.Line{view.Text("Last lines of "), view.Bold(logs.Part), view.Text(" in "), view.Code(logs.Instance)}
	return Reply{Message: view.Message{Title: title, Blocks: []view.Block{{Verbatim: logs.Text}}}}, nil
}
