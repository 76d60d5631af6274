package slack

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/go-analyze/charts"
	"github.com/slack-go/slack"

	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/internal/view"
)

// pictureTries leaves one of a response URL's five uses for sparklines, and one to spare.
const pictureTries = 3

// Illustrate sends m with its charts as pictures. Slack refuses a picture that
// it has not finished taking in, so send is tried again while it reports a
// refusal. If that lasts, or the upload fails, the charts go as sparklines.
func (c *Client) Illustrate(ctx context.Context, m view.Message, send func(view.Message) (refused bool)) {
	if m.HasChart() {
		illustrated, err := c.uploadCharts(ctx, m)
		for try := 1; err == nil && try <= pictureTries; try++ {
			if !send(illustrated) {
				return
			}
			loop.Sleep(ctx, time.Duration(try)*time.Second)
		}
	}
	send(m)
}

func (c *Client) uploadCharts(ctx context.Context, m view.Message) (view.Message, error) {
	m.Blocks = slices.Clone(m.Blocks)
	for i, block := range m.Blocks {
		if block.Chart == nil {
			continue
		}
		chart := *block.Chart
		png, err := draw(chart)
		if err != nil {
			return m, err
		}
		// With no channel the file stays private, and is seen only through the message.
		file, err := c.api.UploadFileContext(ctx, slack.UploadFileParameters{Filename: "chart.png", Title: chart.Title, Reader: bytes.NewReader(png), FileSize: len(png)})
		if count("files.upload", err) != nil {
			return m, err
		}
		chart.File, m.Blocks[i].Chart = file.ID, &chart
	}
	return m, nil
}

var toneColours = map[view.Tone]string{view.Primary: "#2eb67d", view.Danger: "#e01e5a", "": "#868686"}

func draw(chart view.Chart) ([]byte, error) {
	var (
		values  [][]float64
		names   []string
		colours []charts.Color
	)
	heights := make([]float64, len(chart.Labels))
	for _, series := range chart.Series {
		row := make([]float64, len(series.Values))
		for i, value := range series.Values {
			row[i], heights[i] = float64(value), heights[i]+float64(value)
		}
		values, names, colours = append(values, row), append(names, series.Name), append(colours, charts.ColorFromHex(toneColours[series.Tone]))
	}
	// Counts are whole, so the axis is marked in whole steps.
	const steps = 4
	top := float64((int(slices.Max(heights))/steps + 1) * steps)
	option := charts.NewBarChartOptionWithData(values)
	option.Theme = charts.GetDefaultTheme().WithSeriesColors(colours)
	option.Title.Text, option.Legend.SeriesNames, option.StackSeries = chart.Title, names, new(true)
	option.CategoryAxis.Labels, option.CategoryAxis.LabelCount = chart.Labels, min(len(chart.Labels), 6)
	option.ValueAxis = []charts.ValueAxisOption{{Min: new(0.0), Max: &top, LabelCount: steps + 1}}
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputPNG, Width: 720, Height: 300})
	if err := painter.BarChart(option); err != nil {
		return nil, err
	}
	return painter.Bytes()
}
