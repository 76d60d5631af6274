package kubernetes

import (
	"regexp"
	"strings"
)

// Messages from runtimes, probes and webhooks can quote commands, arguments and
// output. None is ever passed on: a phrasebook recognises a message, and only
// its own words and the names that it picks out are kept.
type phrasebook []struct {
	pattern *regexp.Regexp
	phrase  string
}

// phrases takes pairs of a pattern and its phrase, in which $1 is a submatch.
func phrases(pairs ...string) phrasebook {
	book := make(phrasebook, len(pairs)/2)
	for i := range book {
		book[i].pattern, book[i].phrase = regexp.MustCompile(pairs[2*i]), pairs[2*i+1]
	}
	return book
}

// read returns the phrase of the first pattern that matches, or "".
func (b phrasebook) read(message string) string {
	for _, entry := range b {
		if match := entry.pattern.FindStringSubmatchIndex(message); match != nil {
			return string(entry.pattern.ExpandString(nil, entry.phrase, message, match))
		}
	}
	return ""
}

var missingConfig = phrases(
	`(?:^|: )secrets? "([\w.-]+)" not found`, "Secret $1 does not exist",
	`(?:^|: )configmaps? "([\w.-]+)" not found`, "ConfigMap $1 does not exist",
	`^couldn't find key ([\w.-]+) in (Secret|ConfigMap) [\w.-]+/([\w.-]+)`, "$2 $3 has no key $1",
	`references non-existent (?:secret|config) key: ([\w.-]+)`, "a mounted Secret or ConfigMap has no key $1",
)

var startTrouble = phrases(
	`runAsNonRoot`, "it must not run as root, and its image does not rule that out",
	`executable file not found`, "its executable was not found",
	`exec format error`, "its executable is for another architecture",
	`no such file or directory`, "a file that it needs does not exist",
	`permission denied`, "permission was denied",
)

var pullTrouble = phrases(
	`no match for platform`, "not built for the node's platform",
	`(?i)toomanyrequests|rate limit`, "the registry's rate limit was reached",
	`(?i)unauthorized|denied|forbidden|authorization failed`, "access denied",
	`(?i)not ?found|manifest unknown`, "not found",
	`no such host|i/o timeout|connection refused`, "the registry is unreachable",
)

var probeTrouble = phrases(
	`^\w+ probe failed: HTTP probe failed with statuscode: (\d{3})\b`, "HTTP $1",
	`connection refused`, "connection refused",
	`(?i)deadline exceeded|timeout|timed out`, "timed out",
)

var refusalTrouble = phrases(
	`exceeded quota: ([\w.-]+), requested: ([\w./=,-]+), used: ([\w./=,-]+), limited: ([\w./=,-]+)`, "quota $1 is used up (requested $2, used $3, limit $4)",
	`failed quota: ([\w.-]+): must specify ([\w.,-]+)`, "quota $1 requires $2",
	`(?:exceeded|failed|status unknown for) quota: ([\w.-]+)`, "quota $1 does not allow it",
	`admission webhook "([\w.-]+)" denied`, "admission webhook $1 denied it",
	`failed calling webhook "([\w.-]+)"`, "admission webhook $1 does not answer",
	`ValidatingAdmissionPolicy '([\w.-]+)'`, "admission policy $1 denied it",
	`violates PodSecurity "([\w.:]+)"`, "it violates PodSecurity $1",
	`serviceaccount "([\w.-]+)" not found`, "service account $1 does not exist",
	`no PriorityClass with name ([\w.-]+)`, "PriorityClass $1 does not exist",
	`(maximum|minimum) ([\w-]+) usage per (Container|Pod) is ([\w.]*\w)`, "the $1 $2 per $3 is $4",
	`is invalid: ([\w.\[\]]+):`, "$1 is not valid",
	``, "the API server refused it",
)

// whyRefused words the API server's refusal to store an object.
func whyRefused(message string) string { return refusalTrouble.read(message) }

// whyUnschedulable keeps the scheduler's tally of nodes, which names only resources, taints and claims.
func whyUnschedulable(message string) string {
	tally, _, _ := strings.Cut(message, " preemption:")
	return clip(strings.TrimRight(tally, ". "), 300)
}

func submatch(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
