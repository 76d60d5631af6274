package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
)

func TestFreezes(t *testing.T) {
	w := newLeastWorld(t)
	web := w.deploy(kubetest.Deployment("web", 1, "web:v1"))
	w.deploy(kubetest.Deployment("cart", 1, "cart:v1"))
	// Both windows open at this hour on Tokyo's clocks, which for London's is eight or nine hours off.
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	w.ok(err)
	w.serve(onCallMayAct, fmt.Sprintf(`freezes:
  - {start: "0 %[1]d * * *", for: 2h, time_zone: Asia/Tokyo, reason: peak in Tokyo, match: {cluster: edge}}
  - {start: "0 %[1]d * * *", for: 2h, time_zone: Europe/London, reason: peak in London}`, time.Now().In(tokyo).Hour()))

	w.sideBySide(map[string]func(*world){
		"a recurring window": func(w *world) {
			job := w.canaried("search", "api")
			job.SetMeta("rollcall_mute", "true")
			w.submitVersion(job, nomadtest.Healthy("v0"), "0", rollout.Succeeded)
			w.submitVersion(job, nomadtest.Healthy("v1"), "1", rollout.AwaitingPromotion)
			w.ask(rig.OnCall, "promote search", "refused during a change freeze", "peak in Tokyo")
			w.cli(1, "check --frozen search", "peak in Tokyo")
			w.ask(rig.OnCall, "unfreeze edge", "a recurring one in the configuration")
		},
		"a declared freeze": func(w *world) {
			scope := "prod/" + w.kubeNS + "/w*"
			w.cli(0, "check --frozen web", "not frozen")
			w.ask(rig.Viewer, "freeze prod --for 2h sale", "not allowed freeze")
			w.ask(rig.OnCall, "freeze prod sale", "needs --for")
			w.ask(rig.OnCall, "freeze prod --for 91d sale", "at most")
			w.ask(rig.OnCall, "freeze prod/web --for 2h sale", "No workload is in this scope")
			earlier := w.ask(rig.OnCall, "restart web")
			w.confirmed(w.ask(rig.OnCall, "freeze "+scope+" --for 2h the sale starts", "covers 1 workload"), "oncall froze")

			w.hides(w.ask(rig.Viewer, "freeze", "the sale starts", "by oncall", "peak in Tokyo").Visible(), "London")
			w.confirmed(earlier, "refused during a change freeze", "the sale starts")
			w.cli(1, "restart web --yes", "refused during a change freeze")
			w.cli(1, "check --frozen web", "is frozen until", "the sale starts")
			w.cli(1, "check --frozen prod/"+w.kubeNS+"/deploy/worker", "is frozen")
			w.cli(1, "check --frozen prdo/"+w.kubeNS+"/deploy/worker", "no cluster prdo")
			w.cli(0, "check --frozen cart", "not frozen")

			flagged := w.rollTo(web, "v2-pull", "2", rollout.Failing)
			require.NotNil(w.t, flagged.Freeze)
			require.Equal(w.t, "the sale starts", flagged.Freeze.Reason)
			root := w.thread("web is failing", "During a change freeze: the sale starts").Root
			w.confirmed(w.press(rig.OnCall, root, "Roll back", "A change freeze is in force"), "started a rollback")
			w.await("web", "3", rollout.Succeeded)

			w.ask(rig.OnCall, "unfreeze web", "A wider one is lifted by its own scope")
			w.confirmed(w.ask(rig.OnCall, "unfreeze prod", "the sale starts"), "lifted 1 freeze")
			w.cli(0, "check --frozen web", "not frozen")
			w.cli(0, "restart web --yes", "restarted")
			require.Nil(w.t, last(w.await("web", "4", rollout.Succeeded)).Freeze)
			w.cli(0, "audit web", "lift 1 freeze", "freeze prod/"+w.kubeNS, "the sale starts", "terminal")
		},
	})
}
