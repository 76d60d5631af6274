package tracker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/agent"
)

const (
	gateTimeout = 5 * time.Second
	maxGateBody = 1 << 20
	// maxGateQuote is how much of an answer is shown.
	maxGateQuote = 200
)

// gateClient asks only the configured address: no proxy, no redirect, and a fresh connection each time.
var gateClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// askGate opens only on a 200 whose body satisfies the expression.
func askGate(ctx context.Context, g agent.Gate) agent.GateAnswer {
	ctx, cancel := context.WithTimeout(ctx, gateTimeout)
	defer cancel()
	status, body, err := get(ctx, g.URL)
	closed := func(format string, args ...any) agent.GateAnswer {
		quote := []rune(strings.Join(strings.Fields(string(body[:min(len(body), 8*maxGateQuote)])), " "))
		if len(quote) > maxGateQuote {
			quote = append(quote[:maxGateQuote], '…')
		}
		return agent.GateAnswer{Reason: clip(fmt.Sprintf(format, args...)), Answer: string(quote)}
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return closed("it did not answer in time")
	case err != nil:
		return closed("it cannot be reached (%v)", err)
	case status != http.StatusOK:
		return closed("it answered %d %s", status, http.StatusText(status))
	case len(body) > maxGateBody:
		return closed("its answer is over 1 MiB")
	case g.Expect.IsZero():
		return agent.GateAnswer{Open: true}
	}
	var decoded any
	if json.Unmarshal(body, &decoded) != nil {
		decoded = string(body)
	}
	switch open, err := g.Expect.Eval(decoded); {
	case err != nil:
		return closed("%s cannot be worked out (%v)", g.Expect, err)
	case !open:
		return closed("%s is false", g.Expect)
	}
	return agent.GateAnswer{Open: true}
}

func get(ctx context.Context, address string) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, nil, err
	}
	response, err := gateClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxGateBody+1))
	return response.StatusCode, body, err
}
