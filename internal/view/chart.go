package view

import (
	"fmt"
	"slices"
)

// Chart is counts over time, drawn as stacked bars or as sparklines.
type Chart struct {
	Title  string   `json:"title"`
	Labels []string `json:"labels"`
	// Series each have one value for each label.
	Series []Series `json:"series"`
	// File is the id of its picture in Slack, once that is uploaded.
	File string `json:"-"`
}

// Series is one kind of thing that a Chart counts.
type Series struct {
	Name   string `json:"name"`
	Tone   Tone   `json:"tone,omitempty"`
	Values []int  `json:"values"`
}

// Sparklines draws the chart as a table, with every series on the same scale.
func (c *Chart) Sparklines() [][]string {
	if c == nil || len(c.Labels) == 0 {
		return nil
	}
	bars, most := []rune("·▁▂▃▄▅▆▇█"), 1
	for _, s := range c.Series {
		most = max(most, slices.Max(s.Values))
	}
	table := [][]string{{c.Title, "from " + c.Labels[0], ""}}
	for _, s := range c.Series {
		var line []rune
		for _, value := range s.Values {
			line = append(line, bars[(value*(len(bars)-1)+most-1)/most])
		}
		table = append(table, []string{s.Name, string(line), fmt.Sprintf("at most %d", slices.Max(s.Values))})
	}
	return table
}

// HasChart reports whether any of the message's blocks is a chart.
func (m Message) HasChart() bool {
	return slices.ContainsFunc(m.Blocks, func(b Block) bool { return b.Chart != nil })
}
