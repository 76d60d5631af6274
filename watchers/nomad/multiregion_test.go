package nomad

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// enterprise stands in for an agent in region east with a multiregion job, which
// only Nomad Enterprise accepts. There is no path to north, and south hangs.
func enterprise(t *testing.T) string {
	spanning := func(j *api.Job) {
		j.Multiregion = &api.Multiregion{Regions: []*api.MultiregionRegion{{Name: "east"}, {Name: "west"}, {Name: "north"}, {Name: "south"}}}
	}
	share := func(id, status string) deployments {
		d := deployed(1, status, "", counts{PlacedAllocs: 2, HealthyAllocs: 2})
		d.ID, d.IsMultiregion, d.CreateIndex = id, true, 2
		return deployments{d, successful(0, 2)}
	}
	answers := map[string]any{
		"east /v1/job/web/versions":    api.JobVersionsResponse{Versions: jobs{jobAt(1, "b", spanning), jobAt(0, "a", spanning)}},
		"east /v1/job/web/deployments": share("d-east", "blocked"),
		"east /v1/job/web/evaluations": evaluations{},
		"east /v1/job/web/allocations": allocations{},
		"west /v1/job/web/deployments": share("d-west", "running"),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, http.MethodGet, r.Method)
		assert.Equal(t, "shop", r.URL.Query().Get("namespace"))
		region := r.URL.Query().Get("region")
		switch body, ok := answers[region+" "+r.URL.Path]; {
		case ok:
			w.Header().Set("X-Nomad-Index", "1")
			w.Header().Set("X-Nomad-LastContact", "0")
			assert.NoError(t, json.NewEncoder(w).Encode(body))
		case region == "north":
			http.Error(w, "No path to region", http.StatusInternalServerError)
		case region == "south":
			<-r.Context().Done()
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestMultiregion(t *testing.T) {
	t.Parallel()
	p := open(t, Settings{Address: enterprise(t), Region: "east"})
	w := p.workload(jobName{"shop", "web"})
	// Under load a region that is there can miss one look, too.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		o, err := p.Observe(t.Context(), w, watchers.Known{})
		require.NoError(c, err)
		require.Equal(c, []string{"0 succeeded", "1 progressing"}, storyOf(o))
		assert.NotZero(c, o.LookAgain)
		assert.False(c, o.Verdicts[1].NoDeadline)
		assert.Equal(c, []rollout.Region{
			{Name: "east", PlatformID: "d-east", Status: "blocked"}, {Name: "west", PlatformID: "d-west", Status: "running"},
			{Name: "north", Status: "unreachable"}, {Name: "south", Status: "unreachable"},
		}, o.Verdicts[1].Progress.Regions)
	}, patience, checkPoll/10)

	_, err := p.Prepare(t.Context(), watchers.Intent{Verb: watchers.Rollback, Workload: w, To: "0"})
	require.ErrorAs(t, err, new(watchers.Refusal))
	assert.ErrorContains(t, err, "several regions")
}
