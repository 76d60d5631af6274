package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/catalog"
	_ "github.com/rollcall/rollcall/internal/service" // Registers the metrics of all that serve runs.
)

var (
	metricDescription = regexp.MustCompile(`fqName: "(\w+)".*variableLabels: \{(.*)\}\}`)
	metricInQuery     = regexp.MustCompile(`\b[a-z]+(?:_[a-z]+)+\b\(?`)
	labelsInQuery     = regexp.MustCompile(`by \(([\w, ]+)\)|(\w+)(?:=|=~|!=|!~)"`)
	histogramSeries   = regexp.MustCompile(`_(bucket|count|sum)$`)
)

// describedMetrics maps each metric to its labels. Unlike a scrape, it has those that have not yet counted anything.
func describedMetrics() map[string][]string {
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		prometheus.DefaultRegisterer.(prometheus.Collector).Describe(descriptions)
		new(catalog.Catalog).Describe(descriptions)
	}()
	metrics := map[string][]string{}
	for description := range descriptions {
		match := metricDescription.FindStringSubmatch(description.String())
		metrics[match[1]] = strings.Split(match[2], ",")
	}
	return metrics
}

func TestDashboardAndAlertsQueryWhatIsExported(t *testing.T) {
	t.Parallel()
	metrics := describedMetrics()
	for file, path := range map[string]string{"dashboard.json": "$.panels[*].targets[*].expr", "alerts.yaml": "$.groups[*].rules[*].expr"} {
		text, err := os.Open("../../deploy/monitoring/" + file)
		require.NoError(t, err)
		selector, err := yaml.PathString(path)
		require.NoError(t, err)
		var queries [][]string
		require.NoError(t, selector.Read(text, &queries))
		require.NoError(t, text.Close())
		require.NotEmpty(t, slices.Concat(queries...))

		for _, query := range slices.Concat(queries...) {
			labels := []string{"job", "le"}
			for _, name := range metricInQuery.FindAllString(regexp.MustCompile(`"[^"]*"`).ReplaceAllString(query, ""), -1) {
				if isFunction := strings.HasSuffix(name, "("); !isFunction {
					own, exported := metrics[histogramSeries.ReplaceAllString(name, "")]
					assert.True(t, exported, "%s: rollcall has no metric %s", file, name)
					labels = append(labels, own...)
				}
			}
			for _, match := range labelsInQuery.FindAllStringSubmatch(query, -1) {
				assert.Subset(t, labels, strings.Split(match[1]+match[2], ", "), "%s: the labels of %s", file, query)
			}
		}
	}
}
