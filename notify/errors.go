package notify

import (
	"errors"
	"net/url"
)

// WithoutURL returns the cause of an HTTP client's error without the address
// that it quotes, since knowing a webhook's address is often all it takes to use it.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
