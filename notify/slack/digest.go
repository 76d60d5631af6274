package slack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify/internal/plain"
	"github.com/rollcall/rollcall/rollout"
)

const (
	// digestRoom is how many bytes of names one digest shows.
	digestRoom = 6_000
	maxCauses  = 6
	maxPlaces  = 4
	lineBytes  = 1_400
)

// member is a thread as a digest shows it.
type member struct {
	// Version rises with each change of the other fields.
	Version  uint64        `json:"v"`
	Place    string        `json:"place"`
	Name     string        `json:"name"`
	State    rollout.State `json:"state"`
	Cause    rollout.Cause `json:"cause,omitzero"`
	Relapsed bool          `json:"relapsed,omitempty"`
	Rollback bool          `json:"rollback,omitempty"`
}

// lineOf returns the thread's member as it stands, at its last Version.
func lineOf(t *thread) member {
	r := t.current()
	m := member{
		Version: t.Line.Version, Place: plain.Clip(r.Workload.Place(), 80), Name: plain.Clip(r.Workload.Name, 100),
		State: r.State, Relapsed: r.Relapse != nil, Rollback: r.RollbackOf != "",
	}
	if cause := cmp.Or(r.Relapse, r.Cause); cause != nil && alarm(r) != "" {
		m.Cause = rollout.Cause{Reason: plain.Clip(cause.Reason, 40), Message: plain.Clip(cause.Message, 120)}
	}
	return m
}

// weight is the most room that naming m can take.
func (m member) weight() int { return len(m.Place) + len(m.Name) + 4 }

// list brings a digest up to date with one of its members.
func (t *thread) list(of *thread) {
	if old := t.Members[of.ID]; of.Line.Version > old.Version {
		t.Members[of.ID] = of.Line
		t.Version += of.Line.Version - old.Version
		if of.At.After(t.At) {
			t.At = of.At
		}
	}
}

// group is the members in one state for one reason.
type group struct {
	heading
	members []member
}

type heading struct {
	state              rollout.State
	reason             string
	relapsed, rollback bool
}

func (h heading) troubled() bool { return h.state.Bad() || h.relapsed }

func (h heading) icon() string {
	if h.relapsed {
		return story.Icon(rollout.Failing)
	}
	return story.Icon(h.state)
}

func (h heading) words() string {
	if h.relapsed {
		return "crashed after success"
	}
	return strings.ReplaceAll(string(h.state), "_", " ")
}

// digestMessage names every member while the names fit, and otherwise counts them.
func digestMessage(members map[string]member) view.Message {
	groups := groupsOf(members)
	counts := map[string]int{}
	var order []string
	for _, g := range groups {
		if counts[g.words()] == 0 {
			order = append(order, g.words())
		}
		counts[g.words()] += len(g.members)
	}
	title := view.Line{view.Text("🌊 "), view.Bold(story.Count(len(members), "rollout") + " at once")}
	for _, words := range order {
		title = append(title, view.Textf(" · %d %s", counts[words], words))
	}

	var lines []view.Line
	room := digestRoom
	for _, g := range groups {
		names, used := g.names()
		if used > room {
			names, used = []view.Line{g.counts()}, 0
		}
		lines, room = append(append(lines, g.title()), names...), room-used
	}
	m := view.Message{Title: title}
	m.Add(lines...)
	m.AddAside(view.Line{view.Text("A failure gets a thread of its own. For any of the others: "), view.Code("/rollout status NAME")})
	return m
}

// groupsOf sorts members into groups, trouble first. The rarest causes share a group.
func groupsOf(members map[string]member) []group {
	reasons := map[string]int{}
	for _, m := range members {
		reasons[m.Cause.Reason]++
	}
	common := mostCommon(reasons, maxCauses)
	byHeading := map[heading][]member{}
	for _, m := range members {
		h := heading{state: m.State, reason: m.Cause.Reason, relapsed: m.Relapsed, rollback: m.Rollback}
		if h.reason != "" && !slices.Contains(common, h.reason) {
			h.reason, m.Cause = "other causes", rollout.Cause{}
		}
		byHeading[h] = append(byHeading[h], m)
	}
	var groups []group
	for h, list := range byHeading {
		slices.SortFunc(list, func(a, b member) int { return cmp.Or(cmp.Compare(a.Place, b.Place), cmp.Compare(a.Name, b.Name)) })
		groups = append(groups, group{h, list})
	}
	position := func(g group) int {
		if g.troubled() {
			return -1
		}
		return slices.Index(rollout.States(), g.state)
	}
	slices.SortFunc(groups, func(a, b group) int {
		return cmp.Or(position(a)-position(b), len(b.members)-len(a.members), cmp.Compare(a.title().String(), b.title().String()))
	})
	return groups
}

func (g group) title() view.Line {
	line := view.Line{view.Text(g.icon() + " "), view.Bold(fmt.Sprintf("%d %s", len(g.members), g.words()))}
	if g.rollback {
		line = append(line, view.Text(" · rollbacks"))
	}
	cause, message := g.reason, g.members[0].Cause.Message
	if message != "" && !slices.ContainsFunc(g.members, func(m member) bool { return m.Cause.Message != message }) {
		cause += ": " + message
	}
	return view.Join(line, view.Line{view.Text(cause)})
}

// names lists the members after their places, and returns the bytes that takes.
func (g group) names() (lines []view.Line, used int) {
	var place, line string
	flush := func() {
		if line != "" {
			lines, used = append(lines, view.Line{view.Text(line)}), used+len(line)+2
		}
	}
	for _, m := range g.members {
		if line != "" && m.Place == place && len(line) < lineBytes {
			line += ", " + m.Name
			continue
		}
		flush()
		place, line = m.Place, m.Place+": "+m.Name
	}
	flush()
	return lines, used
}

// counts says where most of the members are.
func (g group) counts() view.Line {
	places := map[string]int{}
	for _, m := range g.members {
		places[m.Place]++
	}
	var parts []string
	rest := len(g.members)
	for _, place := range mostCommon(places, maxPlaces) {
		parts, rest = append(parts, fmt.Sprintf("%d in %s", places[place], place)), rest-places[place]
	}
	if rest > 0 {
		parts = append(parts, fmt.Sprintf("%d elsewhere", rest))
	}
	return view.Line{view.Text(strings.Join(parts, ", "))}
}

func mostCommon(counts map[string]int, n int) []string {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	return keys[:min(len(keys), n)]
}
