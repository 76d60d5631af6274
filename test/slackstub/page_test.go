package slackstub_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/slack-go/slack"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// browse gets a path of the page, or posts form to it.
func (w workspace) browse(path, form string, tweak func(*http.Request)) (int, string) {
	method := http.MethodGet
	if form != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(w.ctx, method, w.PageURL()+path, strings.NewReader(form))
	require.NoError(w.t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if tweak != nil {
		tweak(req)
	}
	resp, err := http.DefaultClient.Do(req)
	require.NoError(w.t, err)
	body, err := io.ReadAll(resp.Body)
	require.NoError(w.t, err)
	require.NoError(w.t, resp.Body.Close())
	return resp.StatusCode, string(body)
}

func TestPageShowsTextAsText(t *testing.T) {
	w := start(t)
	root := w.post(slack.MsgOptionBlocks(
		section(":x: *bold* &lt;script&gt;1&lt;/script&gt; <javascript:run()|link> <!date^1700000000^in {date_num}|once>", true),
		slack.NewActionBlock("", button("Open").WithURL("javascript:run()"))))
	w.post(text("in the thread"), slack.MsgOptionTS(root.TS))
	_, err := w.api.PostEphemeral(deploys, "U2", text("psst"))
	require.NoError(t, err)

	_, page := w.browse("", "", nil)
	for _, want := range []string{"❌", `<span class="bold ">bold</span>`, "&lt;script&gt;1", "in 2023-11-1", "1 reply", "</html>"} {
		assert.Contains(t, page, want)
	}
	for _, unwanted := range []string{"<script>1", "javascript:", "in the thread", "psst"} {
		assert.NotContains(t, page, unwanted)
	}
	_, page = w.browse("?channel=deploys&user=viewer&thread="+root.TS, "", nil)
	assert.Contains(t, page, "in the thread")
	assert.Contains(t, page, "psst")
}

func TestPageActsOnlyForItsOwnOrigin(t *testing.T) {
	w := start(t)
	a := httpApp(w)
	const form = "user=oncall&channel=deploys&text=/rollout+list"
	status, _ := w.browse("page/send", form, func(r *http.Request) { r.Header.Set("Origin", "http://elsewhere.example") })
	assert.Equal(t, http.StatusForbidden, status)
	status, _ = w.browse("page/send", form, func(r *http.Request) { r.Host = "elsewhere.example:80" })
	assert.Equal(t, http.StatusForbidden, status)
	_, why := w.browse("page/send", form+"&thread=1.2", nil)
	assert.Contains(t, why, "not supported in threads")
	assert.Empty(t, a.commands)

	status, _ = w.browse("page/send", form, nil)
	require.Equal(t, http.StatusOK, status)
	assert.Equal(t, "list", (<-a.commands).Text)
	ts := w.Ephemerals("oncall", deploys)[0].TS
	status, _ = w.browse("page/click", "user=oncall&channel=deploys&action=act&label=Confirm+rollback&value=r1&ts="+ts, nil)
	require.Equal(t, http.StatusOK, status)
	assert.Equal(t, ts, (<-a.clicks).Container.MessageTs)
}
