package inframanager

import (
	"fmt"
	"strings"
	"testing"

	"cloud.google.com/go/config/apiv1/configpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/test/infrastub"
	_ "github.com/rollcall/rollcall/test/seeded"
	"github.com/rollcall/rollcall/watchers"
)

func TestEveryStateIsMapped(t *testing.T) {
	const applying, applied, failed = configpb.Revision_APPLYING, configpb.Revision_APPLIED, configpb.Revision_FAILED
	for _, c := range []struct {
		deployment configpb.Deployment_State
		code       configpb.Deployment_ErrorCode
		revision   configpb.Revision_State
		want, says string
	}{
		{configpb.Deployment_CREATING, 0, applying, "0:progressing", "applying the blueprint"},
		{configpb.Deployment_UPDATING, 0, applying, "0:progressing", ""},
		{configpb.Deployment_UPDATING, 0, applied, "0:succeeded", ""},
		{configpb.Deployment_ACTIVE, 0, applying, "0:progressing", ""},
		{configpb.Deployment_ACTIVE, 0, applied, "0:succeeded", ""},
		{configpb.Deployment_FAILED, configpb.Deployment_REVISION_FAILED, failed, "0:failed", "ApplyFailed"},
		{configpb.Deployment_FAILED, configpb.Deployment_CLOUD_BUILD_PERMISSION_DENIED, applying, "0:failed", "PermissionDenied"},
		{configpb.Deployment_FAILED, configpb.Deployment_DELETE_BUILD_RUN_FAILED, applied, "0:succeeded unnumbered:failed", "DeleteFailed"},
		{configpb.Deployment_FAILED, configpb.Deployment_DELETE_BUILD_API_FAILED, failed, "0:failed unnumbered:failed", "DeleteFailed"},
		{configpb.Deployment_FAILED, 77, applying, "0:failed", "error code 77"},
		{configpb.Deployment_SUSPENDED, 0, applying, "0:failed", "Suspended"},
		{configpb.Deployment_SUSPENDED, 0, applied, "0:succeeded", "is suspended"},
		{configpb.Deployment_DELETING, 0, applying, "0:cancelled", "being deleted"},
		{configpb.Deployment_DELETING, 0, applied, "0:succeeded", "being deleted"},
		{configpb.Deployment_STATE_UNSPECIFIED, 0, applying, "0:progressing", "deployment is in state STATE_UNSPECIFIED"},
		{42, 0, applied, "0:succeeded", "deployment is in state 42"},
		{configpb.Deployment_UPDATING, 0, configpb.Revision_STATE_UNSPECIFIED, "0:progressing", "revision is in state STATE_UNSPECIFIED"},
		{configpb.Deployment_UPDATING, 0, 42, "0:progressing", "revision is in state 42"},
	} {
		now := timestamppb.Now()
		full := &configpb.Deployment{Name: name, State: c.deployment, ErrorCode: c.code, UpdateTime: now}
		o := judge(snapshot{
			deployment: summarize(full), full: full,
			revisions: []revision{{&configpb.Revision{State: c.revision, CreateTime: now}, "r-0"}},
		}, watchers.Known{})
		assert.Equal(t, c.want, strings.Join(course(o), " "), "%v", c)
		assert.Contains(t, fmt.Sprint(o.Held, head(o).Progress.Note, head(o).Cause), c.says, "%v", c)
	}
}

func TestEveryErrorCodeIsWorded(t *testing.T) {
	for _, codes := range []map[string]int32{configpb.Deployment_ErrorCode_value, configpb.Revision_ErrorCode_value} {
		for code := range codes {
			assert.Contains(t, meanings, code)
		}
	}
}

func TestRedaction(t *testing.T) {
	nested, err := structpb.NewValue(map[string]any{"tenant": []any{"Line One\nsecond-row", 8443, "eu", "p@ss/w0rd"}})
	require.NoError(t, err)
	b := infrastub.Blueprint("gs://b/o", "a", "abcdef", "b", "defghi")
	b.InputValues["c"] = &configpb.TerraformVariable{InputValue: nested}
	r := newRedactor(b, []revision{{Revision: &configpb.Revision{Blueprint: &configpb.Revision_TerraformBlueprint{TerraformBlueprint: infrastub.Blueprint("gs://b/o", "a", "former")}}}})
	for text, want := range map[string]string{
		"projects/ABCDEF/x was former":               "projects/…/x was …",
		"overlap abcdefghi.":                         "overlap ….",
		"tenant port 8443 in eu, queued":             "… port … in …, queued",
		"got second-row":                             "got …",
		"p%40ss%2Fw0rd or cEBzcy93MHJk":              "… or …",
		`can't use "der\"ived" or 'cut' or ` + "`x`": `can't use "…" or '…' or ` + "`…`",
		`truncated "derived`:                         `truncated "…`,
	} {
		assert.Equal(t, want, r.text(text))
	}
	b.ExternalValues = map[string]*configpb.ExternalValueSource{"d": {}}
	assert.Empty(t, newRedactor(b, nil).text("an unknown value"))
}

func TestNoValueSurvivesRedaction(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`[a-cİK"'\\]{4,12}`).Draw(t, "value")
		text := rapid.String().Draw(t, "before") + value + rapid.StringMatching(`[a-c"' \\]*`).Draw(t, "after")
		require.NotContains(t, newRedactor(infrastub.Blueprint("gs://b/o", "v", value), nil).text(text), value)
	})
}

func TestARepositorysTokenIsNotShown(t *testing.T) {
	git := &configpb.GitSource{Repo: new("https://ci:" + secret + "@example.com/infra.git?key=" + secret), Ref: new(strings.Repeat("a", 40))}
	b := &configpb.TerraformBlueprint{Source: &configpb.TerraformBlueprint_GitSource{GitSource: git}}
	changes := fmt.Sprint(watchers.Diff(nil, blueprintFacts(b)))
	assert.Contains(t, changes, "example.com/infra.git")
	assert.NotContains(t, changes+newRedactor(b, nil).text("cannot clone "+git.GetRepo()), secret)
	assert.Empty(t, unpinned(b))
}
