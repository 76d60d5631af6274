package freeze

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/rollout"
)

func at(t *testing.T, text string) time.Time {
	t.Helper()
	moment, err := time.Parse("2006-01-02 15:04 -07", text)
	require.NoError(t, err)
	return moment.UTC()
}

// In 2027 Berlin's clocks change on 28 March and 31 October, and New York's on 14 March and 7 November.
func TestWindowsFollowTheirZonesClocks(t *testing.T) {
	const berlin, newYork, closed = "Europe/Berlin", "America/New_York", ""
	for name, c := range map[string]struct {
		zone, start string
		hours       time.Duration
		now, until  string
	}{
		"before its start":             {berlin, "0 17 * * FRI", 64, "2027-01-08 16:59 +01", closed},
		"at its start":                 {berlin, "0 17 * * FRI", 64, "2027-01-08 17:00 +01", "2027-01-11 09:00 +01"},
		"at its end":                   {berlin, "0 17 * * FRI", 64, "2027-01-11 09:00 +01", closed},
		"in summer":                    {berlin, "0 17 * * FRI", 64, "2027-07-02 17:00 +02", "2027-07-05 09:00 +02"},
		"a weekend an hour short":      {berlin, "0 17 * * FRI", 64, "2027-03-27 12:00 +01", "2027-03-29 09:00 +02"},
		"a weekend an hour long":       {berlin, "0 17 * * FRI", 64, "2027-11-01 08:30 +01", "2027-11-01 09:00 +01"},
		"a start that is skipped":      {berlin, "30 2 * * *", 3, "2027-03-28 03:00 +02", "2027-03-28 05:30 +02"},
		"an end that is skipped":       {newYork, "30 0 * * *", 2, "2027-03-14 01:45 -05", "2027-03-14 03:30 -04"},
		"after an end that is skipped": {newYork, "30 0 * * *", 2, "2027-03-14 03:00 -04", closed},
		"an hour that is repeated":     {newYork, "30 0 * * *", 1, "2027-11-07 01:15 -05", "2027-11-07 01:30 -05"},
		"openings that overlap":        {"UTC", "0 * * * *", 3, "2027-01-08 10:30 +00", "2027-01-08 13:00 +00"},
		"a day that never comes":       {"UTC", "0 0 30 2 *", 24, "2027-03-01 10:00 +00", closed},
	} {
		until, open := windowEnd(config.Window{Start: c.start, TimeZone: c.zone, For: config.Duration(c.hours * time.Hour)}, at(t, c.now))
		if assert.Equal(t, c.until != closed, open, name) && open {
			assert.Equal(t, at(t, c.until), until, name)
		}
	}
}

func TestTheLongestFreezeThatCoversAWorkloadIsNamed(t *testing.T) {
	now := at(t, "2027-01-08 10:00 +00")
	web, cart := rollout.Workload{Cluster: "prod", Name: "web"}, rollout.Workload{Cluster: "prod", Name: "cart"}
	s := stored{
		Declared: []Freeze{
			{ID: "over", Reason: "over", Until: now},
			{ID: "short", Reason: "short", Scope: scope.Of(web), Until: now.Add(time.Minute)},
			{ID: "long", Reason: "long", Scope: scope.Of(web), Until: now.Add(2 * time.Hour)},
		},
		Windows: []config.Window{{Start: "0 10 * * *", TimeZone: "UTC", For: config.Duration(time.Hour), Reason: "daily"}},
	}
	list := s.inForce(now)
	assert.False(t, list.Has("over"))
	assert.Equal(t, &rollout.Freeze{Reason: "long", Until: now.Add(2 * time.Hour)}, list.On(web, nil))
	assert.Equal(t, &rollout.Freeze{Reason: "daily", Until: now.Add(time.Hour)}, list.On(cart, nil))
	assert.Nil(t, s.inForce(now.Add(time.Hour)).On(cart, nil))
}
