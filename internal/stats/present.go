package stats

import (
	"encoding/csv"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
)

// Message words the report for people. scope says what it covers, and zone is that of the chart's dates.
func (r Report) Message(scope string, zone *time.Location) view.Message {
	title := view.Line{view.Text("📊 "), view.Bold("Delivery of " + scope), view.Text(" over the last " + story.Span(r.Until.Sub(r.Since)))}
	if r.Changes+r.Rollbacks == 0 {
		return view.Message{Title: append(title, view.Text(": no rollout succeeded or failed"))}
	}
	m := view.Message{Title: append(title, view.Textf(": %s, %s", story.Count(r.Deployments, "deployment"), story.Count(r.Failures, "failed change")))}
	figure := func(name, format string, args ...any) view.Line {
		return view.Line{view.Bold(name + ":"), view.Textf(" "+format, args...)}
	}
	lines := []view.Line{figure("Deployment frequency", "%s a day", strconv.FormatFloat(r.PerDay, 'f', 2, 64))}
	if r.FailureRate != nil {
		lines = append(lines, figure("Change failure rate", "%.0f%% (%d of %d), with %s", 100**r.FailureRate, r.Failures, r.Changes, story.Count(r.Rollbacks, "rollback")))
	}
	if r.Restore != nil {
		lines = append(lines, figure("Time to restore", "median %s", story.Span(r.Restore.Duration())))
	}
	if r.Unrestored > 0 {
		lines = append(lines, figure("Not yet restored", "%s", story.Count(r.Unrestored, "workload")))
	}
	if r.DurationMedian != nil {
		lines = append(lines, figure("Rollout duration", "median %s, 95th percentile %s", story.Span(r.DurationMedian.Duration()), story.Span(r.DurationP95.Duration())))
	}
	if r.LeadTime != nil {
		lines = append(lines, figure("Lead time", "median %s from commit", story.Span(r.LeadTime.Duration())))
	}
	m.Add(lines...)
	m.Blocks = append(m.Blocks, view.Block{Chart: r.chart(zone)})
	lines = nil
	for _, row := range r.Slowest {
		lines = append(lines, figure("Slow", "%s, median %s", row.Workload, story.Span(row.DurationMedian.Duration())))
	}
	for _, row := range r.MostFailing {
		lines = append(lines, figure("Often failing", "%s, %d of %d", row.Workload, row.Failures, row.Changes))
	}
	m.Add(lines...)
	return m
}

func (r Report) chart(zone *time.Location) *view.Chart {
	width, layout := r.Until.Sub(r.Since), "2 Jan"
	if len(r.Trend) > 1 {
		width = r.Trend[1].Start.Sub(r.Since)
	}
	if width < day {
		layout = "Mon 15:04"
	}
	c := &view.Chart{Title: "Changes per " + story.Span(width), Series: []view.Series{{Name: "good", Tone: view.Primary}, {Name: "failed", Tone: view.Danger}}}
	for _, part := range r.Trend {
		c.Labels = append(c.Labels, part.Start.In(zone).Format(layout))
		c.Series[0].Values, c.Series[1].Values = append(c.Series[0].Values, part.Good), append(c.Series[1].Values, part.Failed)
	}
	return c
}

// CSV returns a row for everything together, and then one for each workload.
func (r Report) CSV() string {
	rows := [][]string{{
		"workload", "changes", "deployments", "failed_changes", "rollbacks", "deployments_per_day", "change_failure_rate", "unrestored",
		"time_to_restore_median_seconds", "duration_median_seconds", "duration_p95_seconds", "lead_time_median_seconds",
	}}
	for _, row := range append([]Row{{"all", r.Figures}}, r.Workloads...) {
		// A spreadsheet would run a cell that begins like a formula.
		if strings.ContainsAny(row.Workload[:1], "=+-@\t\r") {
			row.Workload = "'" + row.Workload
		}
		rows = append(rows, []string{
			row.Workload, strconv.Itoa(row.Changes), strconv.Itoa(row.Deployments), strconv.Itoa(row.Failures), strconv.Itoa(row.Rollbacks),
			number(&row.PerDay), number(row.FailureRate), strconv.Itoa(row.Unrestored),
			number(row.Restore), number(row.DurationMedian), number(row.DurationP95), number(row.LeadTime),
		})
	}
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll(rows) // A builder takes everything.
	return text.String()
}

func number[T ~float64](n *T) string {
	if n == nil {
		return ""
	}
	return strconv.FormatFloat(float64(*n), 'f', 3, 64)
}
