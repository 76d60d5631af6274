package main

import (
	"fmt"
	"log"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// row is one line of the table. A row with no target is for information.
type row struct {
	measure, value, baseline, target string
	met                              bool
}

type table []row

func (t *table) add(r row) {
	log.Printf("  %s: %s [%s] %s", r.measure, r.value, r.baseline, r.result())
	*t = append(*t, r)
}

func (r row) result() string {
	switch {
	case r.target == "":
		return ""
	case r.met:
		return "met"
	}
	return "**missed**"
}

// String returns Markdown that also lines up in a terminal.
func (t table) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	fmt.Fprint(w, "| measure\t| rollcall\t| baseline\t| target\t| result\t|\n| ---\t| ---\t| ---\t| ---\t| ---\t|\n")
	for _, r := range t {
		fmt.Fprintf(w, "| %s\t| %s\t| %s\t| %s\t| %s\t|\n", r.measure, r.value, r.baseline, r.target, r.result())
	}
	_ = w.Flush() // A builder takes everything.
	return text.String()
}

// samples are repeated timings of one thing.
type samples []time.Duration

// percentile is by nearest rank, so with fewer than 100 samples the 99th is the worst.
func (s samples) percentile(p float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(p/100*float64(len(s))))-1]
}

func (s samples) median() time.Duration { return s.percentile(50) }

func (s samples) String() string {
	return fmt.Sprintf("median %s, p99 %s", ms(s.median()), ms(s.percentile(99)))
}

// race is timings of rollcall and of a baseline, in pairs that saw the same event.
type race struct{ ours, theirs, behind samples }

func (r *race) add(start, ours, theirs time.Time) {
	r.ours, r.theirs, r.behind = append(r.ours, ours.Sub(start)), append(r.theirs, theirs.Sub(start)), append(r.behind, ours.Sub(theirs))
}

// row is met if rollcall is at most limit behind at percentile p.
func (r *race) row(measure, baseline string, p float64, limit time.Duration) row {
	behind, rank := r.behind.percentile(p), "median"
	if p != 50 {
		rank = fmt.Sprintf("p%.0f", p)
	}
	return row{
		fmt.Sprintf("%s, %s of %d", measure, rank, len(r.behind)), fmt.Sprintf("%s (%+.1f ms)", ms(r.ours.percentile(p)), behind.Seconds()*1000),
		baseline + " " + ms(r.theirs.percentile(p)), fmt.Sprintf("≤ +%d ms", limit.Milliseconds()), behind <= limit,
	}
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

// size is a number of bytes.
type size float64

const (
	kib size = 1 << 10
	mib size = 1 << 20
)

func (s size) String() string {
	if math.Abs(float64(s)) < float64(mib) {
		return fmt.Sprintf("%.1f KiB", s/kib)
	}
	return fmt.Sprintf("%.1f MiB", s/mib)
}
