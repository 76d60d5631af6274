package e2e

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/tools"
)

func TestRollingBackFromThePage(t *testing.T) {
	w := newWorld(t)
	web := w.deploy(kubetest.Deployment("checkout", 3, "shop/checkout:v1"))
	w.serve(onCallMayAct)
	w.ok(web.SetImage(w.ctx, "shop/checkout:v2-oom"))
	w.thread("checkout is failing")

	chromium, err := tools.Chromium()
	w.ok(err)
	ctx, closeBrowser := chromedp.NewExecAllocator(w.ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// The browser can reach nothing but loopback.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(2*time.Minute))...)
	defer closeBrowser()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()

	type css = chromedp.CSS
	w.ok(chromedp.Do(ctx,
		chromedp.EmulateViewport(1280, 1600),
		chromedp.Navigate(w.slack.PageURL()+"?user=oncall"),
		chromedp.WaitReady(css(`body[data-connected=true]`)),
		chromedp.SendKeys(css(`[data-testid=composer]`), "/rollout rollback checkout\r"),
	))
	// The page redraws a message that is edited, which can be between finding a node and clicking it.
	w.eventually(func() error { return chromedp.Do(ctx, chromedp.Click(css(`[data-label^=Confirm]`))) })
	w.thread("checkout is rolled back to revision 1")
	w.eventually(func() error {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		return chromedp.Do(ctx,
			chromedp.Click(css(`[data-testid=replies]`)),
			chromedp.WaitVisible(chromedp.Search(`//*[@data-testid="thread-messages"]//*[contains(text(), "Rolled back to revision 1")]`)),
		)
	})
	image, err := web.Image(w.ctx)
	w.ok(err)
	require.Equal(t, "shop/checkout:v1", image)
}
