package config

import (
	"fmt"
	"io"
	"log/slog"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Duration is a time.Duration that may be written with weeks and days, as in 90d.
type Duration time.Duration

var durationParts = regexp.MustCompile(`^(?:(\d+(?:\.\d+)?)w)?(?:(\d+(?:\.\d+)?)d)?((?:\d.*)?)$`)

// ParseDuration reads what time.ParseDuration does, after any weeks (w) and days
// (d), but nothing negative. A day is 24 hours.
func ParseDuration(text string) (time.Duration, error) {
	bad := fmt.Errorf("%s is not a duration; write one such as 90s, 15m, 2h30m, 7d or 4w", quote(text))
	parts := durationParts.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil || parts[0] == "" {
		return 0, bad
	}
	var total time.Duration
	for i, scale := range []time.Duration{7 * 24, 24, 1} {
		part := parts[i+1]
		if part == "" {
			continue
		}
		if scale > 1 {
			part += "h"
		}
		d, err := time.ParseDuration(part)
		if err != nil || d > (math.MaxInt64-total)/scale {
			return 0, bad
		}
		total += d * scale
	}
	return total, nil
}

// String writes the duration as ParseDuration reads it, with no unit that is zero at the end.
func (d Duration) String() string {
	days, rest := time.Duration(d)/day, time.Duration(d)%day
	text := rest.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	switch {
	case days == 0:
		return text
	case rest == 0:
		return fmt.Sprintf("%dd", days)
	}
	return fmt.Sprintf("%dd%s", days, text)
}

// MarshalText returns String.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText calls ParseDuration.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// Bytes is a size, written as in 512MiB, 2GB or, as in Kubernetes, 1Gi.
type Bytes int64

var sizeParts = regexp.MustCompile(`(?i)^(\d+(?:\.\d+)?) ?(?:([KMGT])(i?))?B?$`)

const sizeUnits = "KMGT"

// String writes the size exactly, in the largest binary unit that allows that.
func (b Bytes) String() string {
	unit := "B"
	for _, prefix := range sizeUnits {
		if b == 0 || b%1024 != 0 {
			break
		}
		b, unit = b/1024, string(prefix)+"iB"
	}
	return strconv.FormatInt(int64(b), 10) + unit
}

// MarshalText returns String.
func (b Bytes) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText reads a size of less than 1024TiB.
func (b *Bytes) UnmarshalText(text []byte) error {
	parts := sizeParts.FindStringSubmatch(strings.TrimSpace(string(text)))
	if parts == nil {
		return fmt.Errorf("%s is not a size; write one such as 512MiB or 2GB", quote(string(text)))
	}
	size, err := strconv.ParseFloat(parts[1], 64)
	if parts[2] != "" {
		base := 1000.0
		if parts[3] != "" {
			base = 1024
		}
		size *= math.Pow(base, float64(1+strings.Index(sizeUnits, strings.ToUpper(parts[2]))))
	}
	if err != nil || size >= 1<<50 {
		return fmt.Errorf("%s is too large; write less than 1024TiB", quote(string(text)))
	}
	*b = Bytes(math.Round(size))
	return nil
}

// Secret is a token or password. It prints, logs and marshals as a placeholder;
// a conversion to string gives its value.
type Secret string

// String returns a placeholder, or nothing for an empty secret.
func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return "[secret]"
}

// Format writes String, whatever the verb.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// LogValue returns String.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

// MarshalText returns String.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
