package tracker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/rollout"
	_ "github.com/rollcall/rollcall/test/seeded"
	"github.com/rollcall/rollcall/watchers"
)

var (
	web   = rollout.Workload{Cluster: "prod", Platform: "test", Namespace: "shop", Kind: "deployment", Name: "web"}
	crash = &rollout.Cause{Reason: "CrashLoopBackOff", Message: "it exits"}
	epoch = time.Date(2027, 1, 4, 10, 0, 0, 0, time.UTC)
)

// bench feeds one record to the machine, on a clock of its own.
type bench struct {
	rec   record.Record
	now   time.Time
	again time.Time
	life  string
	told  []record.Update
	// rested counts the observations that the tracker would not have read the record for.
	rested int
}

func newBench() *bench { return &bench{rec: record.Record{Workload: web}, now: epoch, life: "a"} }

func verdict(revision int, content string, state rollout.State) watchers.Verdict {
	v := watchers.Verdict{Key: strconv.Itoa(revision), Revision: strconv.Itoa(revision), Content: content, State: state, Description: &watchers.Description{}}
	if state.Bad() {
		v.Cause = crash
	}
	return v
}

// observe looks until the machine has caught up, and returns what it told, as revision:state or revision:note.
func (b *bench) observe(obs watchers.Observation) (told []string) {
	for {
		m := machine{Timing: Timing{StallAfter: 10 * time.Minute, RemindAfter: 30 * time.Minute}, rec: &b.rec, now: b.now, firstSight: epoch,
			frozen: func(rollout.Workload, map[string]string) *rollout.Freeze { return nil }}
		before, rest := encode(b.rec), restOf(&b.rec, m.known())
		m.observe(obs)
		if rest != nil && rest.outlasts(obs) {
			if b.rested++; !slices.Equal(before, encode(b.rec)) || !m.again.IsZero() {
				panic(fmt.Sprintf("a rest hid %+v from %s", obs, before))
			}
		}
		for _, u := range b.rec.Outbox {
			if u.StateChanged {
				told = append(told, u.Rollout.Revision+":"+string(u.Rollout.State))
			} else if u.Note != nil {
				told = append(told, u.Rollout.Revision+":"+string(u.Note.Kind))
			}
		}
		b.told, b.rec.Outbox, b.again = append(b.told, b.rec.Outbox...), nil, m.again
		if !m.again.Equal(b.now) {
			return told
		}
	}
}

func (b *bench) see(verdicts ...watchers.Verdict) string {
	return strings.Join(b.observe(watchers.Observation{Version: watchers.Version{Life: b.life}, Verdicts: verdicts}), " ")
}

func (b *bench) current() rollout.Rollout { return b.rec.Current.Rollout }

func TestFirstSightAnnouncesOnlyWhatIsInFlight(t *testing.T) {
	b := newBench()
	b.rec.Preexisting = true
	require.Empty(t, b.see(), "nothing to judge yet")
	require.Equal(t, "2:progressing", b.see(verdict(1, "v1", rollout.Succeeded), verdict(2, "v2", rollout.Progressing)))
	require.Equal(t, "1", b.rec.Current.Offer.RollbackTo, "a revision found healthy counts as good")

	b = newBench()
	old := verdict(7, "v7", rollout.Succeeded)
	old.StartedAt = epoch.Add(-time.Hour)
	require.Empty(t, b.see(old), "it ended before the first sight, though it has only now come into view")
	require.Equal(t, "8:succeeded", b.see(verdict(8, "v8", rollout.Succeeded)))
}

func TestHowARolloutEnds(t *testing.T) {
	b := newBench()
	b.see(verdict(1, "v1", rollout.Progressing))
	require.Equal(t, "1:superseded 2:failing", b.see(verdict(2, "v2", rollout.Failing)))
	require.Equal(t, "2:failed 3:superseded 4:superseded 5:superseded 6:failed",
		b.see(verdict(2, "v2", rollout.Progressing), verdict(3, "v3", rollout.Progressing), verdict(4, "v4", rollout.Paused), verdict(5, "v5", rollout.Superseded), verdict(6, "v6", rollout.Failed)))
	require.Empty(t, b.see(verdict(6, "v6", rollout.Progressing)))
	require.Equal(t, "6:succeeded", b.see(verdict(6, "v6", rollout.Succeeded)))
	require.Nil(t, b.current().Cause)
	require.Empty(t, b.see(verdict(6, "v6", rollout.Failing)), "a success stays one")

	b.see(verdict(7, "v7", rollout.Failing))
	b.life = "b"
	require.Equal(t, "7:cancelled 1:progressing", b.see(verdict(1, "v1", rollout.Progressing)))
	require.Empty(t, b.rec.Current.Offer.RollbackTo, "a namesake's revisions are no targets")
	require.Empty(t, b.current().Restores)
	require.Equal(t, []string{"1:cancelled"}, b.observe(watchers.Observation{Gone: true}))
}

func TestAnOlderSpecificationIsIgnored(t *testing.T) {
	b := newBench()
	at := func(generation uint64, v watchers.Verdict) []string {
		return b.observe(watchers.Observation{Version: watchers.Version{Life: "a", Generation: generation}, Verdicts: []watchers.Verdict{v}})
	}
	at(5, verdict(3, "v3", rollout.Progressing))
	require.Empty(t, at(4, verdict(2, "v2", rollout.Succeeded)))
	require.Equal(t, "3", b.current().Revision)
}

func TestAFaultMustStayAwayToClear(t *testing.T) {
	b := newBench()
	b.see(verdict(1, "v1", rollout.Failing))
	require.Empty(t, b.see(verdict(1, "v1", rollout.Progressing)))
	b.now = b.now.Add(clearFor - time.Second)
	require.Empty(t, b.see(verdict(1, "v1", rollout.Failing)))
	require.Empty(t, b.see(verdict(1, "v1", rollout.Progressing)))
	require.Equal(t, b.now.Add(clearFor), b.again)
	b.now = b.again
	require.Equal(t, "1:progressing", b.see(verdict(1, "v1", rollout.Progressing)))
}

func TestAStallIsTimedFromTheLastProgress(t *testing.T) {
	b := newBench()
	v := verdict(1, "v1", rollout.Progressing)
	v.NoDeadline, v.Progress = true, rollout.Progress{Unit: "pod", Desired: 5}
	b.see(v)
	b.now, v.Progress.Ready = b.now.Add(9*time.Minute), 2
	require.Empty(t, b.see(v))
	require.Equal(t, epoch.Add(19*time.Minute), b.again)
	b.now = b.again
	require.Equal(t, "1:failing", b.see(v))
	require.Equal(t, "Stalled: no progress for 10 min, with 2 of 5 new pods ready", b.current().Cause.String())
}

func TestRemindersThinOut(t *testing.T) {
	b := newBench()
	paused := verdict(1, "v1", rollout.Paused)
	b.see(paused)
	for _, after := range []time.Duration{30 * time.Minute, 2 * time.Hour, 8 * time.Hour} {
		require.Equal(t, epoch.Add(after), b.again)
		b.now = b.again
		require.Equal(t, "1:reminder", b.see(paused))
	}
	require.Zero(t, b.again)
}

func TestARelapseIsToldOnceAndSpoilsTheRevision(t *testing.T) {
	b := newBench()
	b.see(verdict(1, "v1", rollout.Succeeded))
	v := verdict(2, "v2", rollout.Succeeded)
	b.see(v)
	v.Relapse = crash
	require.Equal(t, "2:relapsed", b.see(v))
	require.Empty(t, b.see(v))
	require.Equal(t, rollout.Succeeded, b.current().State)

	v = verdict(3, "v3", rollout.Succeeded)
	b.see(v)
	require.Equal(t, "1", b.rec.Current.Offer.RollbackTo)
	b.now, v.Relapse = b.now.Add(probation), crash
	require.Empty(t, b.see(v), "its probation is over")
}

func TestLineage(t *testing.T) {
	b := newBench()
	b.see(verdict(1, "v1", rollout.Succeeded))
	b.see(verdict(2, "v2", rollout.Succeeded))
	b.see(verdict(3, "v2", rollout.Succeeded))
	require.Empty(t, b.current().RollbackOf, "a restart is no rollback")
	require.Equal(t, "1", b.rec.Current.Offer.RollbackTo, "nor is it a target")

	undone := b.current().ID
	b.see(verdict(4, "v1", rollout.Succeeded))
	require.Equal(t, undone, b.current().RollbackOf)
	require.False(t, b.current().Reapplied)
	require.Empty(t, b.rec.Current.Offer.RollbackTo, "v2 was rolled back from")

	b.see(verdict(5, "v2", rollout.Progressing))
	require.True(t, b.current().Reapplied)
	require.Equal(t, "4", b.rec.Current.Offer.RollbackTo)

	unproven := verdict(6, "v3", rollout.Succeeded)
	unproven.Unproven = true
	b.see(unproven)
	for revision := 7; revision < 7+2*maxPast; revision++ {
		b.see(verdict(revision, fmt.Sprint("bad", revision), rollout.Failing))
		require.Equal(t, "4", b.rec.Current.Offer.RollbackTo)
	}
	require.Len(t, b.rec.Past, maxPast)
}

func TestAHugeWorkloadMakesASmallRecord(t *testing.T) {
	huge := strings.Repeat("é<", 20_000)
	var verdicts []watchers.Verdict
	for revision := range 10 {
		v := verdict(revision, fmt.Sprint(revision), rollout.Failed)
		v.Cause, v.Images = &rollout.Cause{Reason: huge, Message: huge}, slices.Repeat([]string{"shop/web:" + huge[:150]}, 500)
		v.Description.Changes = slices.Repeat([]rollout.Change{{Field: "env", Name: huge}}, 5000)
		verdicts = append(verdicts, v)
	}
	rec := record.Record{Workload: web}
	m := machine{rec: &rec, now: epoch, frozen: func(rollout.Workload, map[string]string) *rollout.Freeze { return nil }}
	m.observe(watchers.Observation{Version: watchers.Version{Life: "a"}, Verdicts: verdicts})
	require.Less(t, len(encode(rec)), 1<<20)
	require.Regexp(t, `^\d+ more fields$`, rec.Current.Rollout.Changes[len(rec.Current.Rollout.Changes)-1].Field)
}

// Whatever a platform says, in whatever order, subscribers see only legal, numbered changes.
func TestOnlyLegalChangesAreTold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBench()
		b.rec.Preexisting = rapid.Bool().Draw(t, "preexisting")
		revision, lives, contents := 1, 0, map[int]string{}
		for range rapid.IntRange(1, 40).Draw(t, "looks") {
			b.now = b.now.Add(rapid.SampledFrom([]time.Duration{time.Millisecond, 6 * time.Second, time.Hour}).Draw(t, "pause"))
			obs := watchers.Observation{Gone: rapid.IntRange(0, 15).Draw(t, "gone") == 0}
			if obs.Gone {
				lives, revision = lives+1, 1
			} else {
				obs.Version.Life = strconv.Itoa(lives)
				from := revision
				revision += rapid.SampledFrom([]int{0, 0, 0, 1, 1, 5}).Draw(t, "deploys")
				for n := from; n <= revision; n++ {
					if contents[n] == "" {
						contents[n] = rapid.SampledFrom([]string{"x", "y", "z"}).Draw(t, "content")
					}
					v := verdict(n, fmt.Sprint(lives, contents[n]), rapid.SampledFrom(rollout.States()).Draw(t, "state"))
					v.NoDeadline, v.Progress.Ready = rapid.Bool().Draw(t, "no deadline"), rapid.IntRange(0, 2).Draw(t, "ready")
					obs.Verdicts = append(obs.Verdicts, v)
				}
			}
			b.observe(obs)
			before, told := encode(b.rec), len(b.told)
			b.observe(obs)
			require.Len(t, b.told, told, "a repeated look tells nothing")
			require.JSONEq(t, string(before), string(encode(b.rec)), "and changes nothing")
		}

		var previous record.Update
		latest := map[rollout.ID]rollout.Rollout{}
		for _, u := range b.told {
			r, was := u.Rollout, latest[u.Rollout.ID]
			require.Greater(t, u.Serial, previous.Serial)
			if previous.Serial > 0 && previous.Rollout.ID != r.ID {
				require.True(t, previous.Rollout.State.Final(), "a rollout ends before the next begins")
				require.Empty(t, was.ID, "and is never heard of again")
			}
			if u.StateChanged {
				require.Equal(t, was.Transition+1, r.Transition)
				require.True(t, r.PreviousState.CanBecome(r.State))
				require.True(t, was.ID == "" || was.State == r.PreviousState)
			} else {
				require.Equal(t, was.State, r.State)
			}
			require.Equal(t, r.State.Final(), !r.EndedAt.IsZero())
			require.True(t, !r.State.Bad() || r.Cause != nil)
			previous, latest[r.ID] = u, r
		}
	})
}

func TestARestHidesNoChange(t *testing.T) {
	rested := 0
	rapid.Check(t, func(t *rapid.T) {
		b := newBench()
		v := verdict(1, "v1", rollout.Succeeded)
		v.Description, v.Unproven = nil, rapid.Bool().Draw(t, "unproven")
		obs := watchers.Observation{Version: watchers.Version{Life: "a", Generation: 1}}
		changes := []func(){
			func() { b.now = b.now.Add(probation) },
			func() { v.Progress.Ready++ },
			func() { v.Key += "0" },
			func() { v.Content += "0" },
			func() { v.Unproven = !v.Unproven },
			func() { v.Description = &watchers.Description{} },
			func() { v.Relapse = crash },
			func() { v.Verbs = []watchers.Verb{watchers.Restart} },
			func() { obs.Version.Generation++ },
			func() { obs.Version.Life += "0" },
			func() { obs.Held += "paused" },
			func() { obs.Preferences.Channel += "c" },
			func() { obs.Labels = map[string]string{"team": obs.Labels["team"] + "t"} },
		}
		for range 30 {
			// Time passes often enough for probation to end.
			changes[max(rapid.IntRange(-4, len(changes)-1).Draw(t, "change"), 0)]()
			obs.Verdicts = []watchers.Verdict{v}
			b.observe(obs)
		}
		rested += b.rested
	})
	require.Positive(t, rested)
}

func TestAHoldStandsUntilItsEditIsTakenUp(t *testing.T) {
	b := newBench()
	old := []watchers.Verdict{verdict(1, "v1", rollout.Succeeded)}
	b.observe(watchers.Observation{Version: watchers.Version{Life: "a", Generation: 3}, Held: "paused", Verdicts: old})
	b.see()
	b.see(old...)
	require.Equal(t, "paused", b.rec.Held, "it is resumed, but its controller has not seen that")
	b.see(verdict(2, "v2", rollout.Progressing))
	require.Empty(t, b.rec.Held)
}
