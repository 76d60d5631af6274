package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rollcall/rollcall/internal/stats"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
)

func hasPicture(m slackstub.Message) bool {
	return slices.ContainsFunc(m.Blocks, func(b slackstub.Block) bool { return b.SlackFile != nil })
}

func TestStatisticsOfRealRollouts(t *testing.T) {
	w := newWorld(t)
	web := w.deploy(kubetest.Deployment("web", 1, "shop/web:v1"))
	w.serve()
	committed := time.Now().Add(-time.Hour).Format(time.RFC3339)
	w.ok(web.EditTemplate(w.ctx, func(template *corev1.PodTemplateSpec) {
		template.Annotations = map[string]string{"rollcall/commit-time": committed}
	}))
	w.await("web", "2", rollout.Succeeded)
	w.ok(web.SetImage(w.ctx, "shop/web:v3-oom"))
	w.await("web", "3", rollout.Failing)
	w.cli(0, "rollback web --yes")
	w.await("web", "4", rollout.Succeeded)

	report := decode[stats.Report](w, "stats prod --since 2d")
	require.Equal(t, []int{2, 1, 1, 1}, []int{report.Changes, report.Deployments, report.Failures, report.Rollbacks})
	require.GreaterOrEqual(t, report.LeadTime.Duration(), time.Hour)
	require.NotNil(t, report.Restore)
	require.Zero(t, decode[stats.Report](w, "stats edge").Changes)
	w.cli(0, "stats", "50% (1 of 2)", "·█")
	w.cli(0, "stats --csv", "\nall,2,1,1,1,")
	require.Equal(t, []string{"4:succeeded", "3:failed", "2:succeeded"}, course(decode[[]rollout.Rollout](w, "list --since 30m")))
	require.Equal(t, []string{"3:failed"}, course(decode[[]rollout.Rollout](w, "list --since 30m --limit 1 --page 2")))
	w.cli(0, "__complete status w", "web")

	ask := func() slackstub.Message {
		request, err := w.slack.Command(w.ctx, rig.Viewer, rig.Channel, "stats")
		w.ok(err)
		answer, err := request.AnswerContaining(w.ctx, "Change failure rate")
		w.ok(err)
		return answer
	}
	require.True(t, hasPicture(ask()))
	w.slack.Inject(slackstub.Fault{Method: "files.getUploadURLExternal", Code: "missing_scope", Times: 1})
	w.shows(ask().Visible(), "·█")

	// A digest whose answer is lost, and whose sender is then killed, is posted once.
	zone, err := time.LoadLocation("Asia/Kolkata")
	w.ok(err)
	reports := w.slack.AddChannel(slackstub.Channel{Name: "reports"})
	w.slack.Inject(slackstub.Fault{Method: "chat.postMessage", Channel: reports.ID, Store: true, Hang: true, Times: 1})
	digest := func(schedule, since string) string {
		return fmt.Sprintf("\n  - {schedule: %q, time_zone: %s, channel: %s, since: %s}", schedule, zone, reports.ID, since)
	}
	w.configure("digests:" + digest("@every 2s", "1d"))
	w.ok(w.slack.Wait(w.ctx, func() bool { return len(w.slack.Threads(reports.ID)) > 0 }))
	w.Kill()
	w.start()
	w.ok(w.slack.Wait(w.ctx, func() bool { return len(w.slack.Threads(reports.ID)) > 2 }))
	posted := map[string]bool{}
	for _, thread := range w.slack.Threads(reports.ID) {
		tag := string(thread.Root.Metadata.EventPayload)
		require.False(t, posted[tag], "a digest was posted twice")
		posted[tag] = true
		require.True(t, hasPicture(thread.Root))
		w.shows(thread.Root.Visible(), "over the last 1 d", "1 failed change")
	}
}
