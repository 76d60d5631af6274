package kubernetes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestANumberGivenTwiceIsNoUndo(t *testing.T) {
	replicaSet := func(content string, created, number int64, formerly ...int64) source {
		return source{revision: revision{
			template: template{content: content}, created: time.Unix(created, 0), number: number, formerly: formerly, restored: formerly != nil,
		}}
	}
	untangled := func(all ...source) history {
		untangle(all, &workload{kind: deployment, template: template{content: "b"}})
		return historyOf(all)
	}

	clash := untangled(replicaSet("a", 1, 7), replicaSet("b", 2, 7))
	require.Equal(t, "a", clash[1].template.content, "b waits for its own number")

	corrected := untangled(replicaSet("a", 1, 7), replicaSet("b", 2, 8, 7))
	require.Empty(t, corrected[1].formerly)
	require.False(t, corrected[1].restored)

	undone := untangled(replicaSet("b", 2, 8, 7), replicaSet("a", 1, 9, 7))
	require.Empty(t, undone[0].formerly)
	require.Equal(t, []int64{7}, undone[1].formerly)
}
