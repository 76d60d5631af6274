package natstest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
)

// The users of a Cluster with Options.Accounts, and the password of them all.
const (
	Hub        = "hub"
	Reader     = "reader"
	Subscriber = "subscriber"
	Password   = "CHANGE-ME"
)

// Agent returns the user that is confined to a cluster, whose name must need no encoding.
func Agent(cluster string) string { return "agent-" + cluster }

// documentedCluster is the one that the docs use as their example.
const documentedCluster = "prod"

var accountsBlock = regexp.MustCompile("(?s)```\n(accounts \\{.*?)```")

// documentedAccounts takes the accounts from the docs, so that what they say is what is tested.
func documentedAccounts(t testing.TB, options *server.Options, agents []string) {
	t.Helper()
	block := accountsBlock.FindSubmatch(readDoc(t, "events.md"))
	require.NotNil(t, block, "docs/events.md shows no accounts")
	require.NoError(t, options.ProcessConfigString(string(block[1])))

	i := slices.IndexFunc(options.Users, func(u *server.User) bool { return u.Username == Agent(documentedCluster) })
	example := *options.Users[i]
	options.Users = slices.Delete(options.Users, i, i+1)
	for _, cluster := range agents {
		rename := func(p *server.SubjectPermission) *server.SubjectPermission {
			renamed := &server.SubjectPermission{}
			for _, subject := range p.Allow {
				renamed.Allow = append(renamed.Allow, strings.ReplaceAll(subject, "."+documentedCluster, "."+cluster))
			}
			return renamed
		}
		agent, rights := example, *example.Permissions
		rights.Publish, rights.Subscribe = rename(rights.Publish), rename(rights.Subscribe)
		agent.Username, agent.Permissions = Agent(cluster), &rights
		options.Users = append(options.Users, &agent)
	}
}

// readDoc reads a file of docs/, from a test anywhere in the repository.
func readDoc(t testing.TB, name string) []byte {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if text, err := os.ReadFile(filepath.Join(dir, "docs", name)); err == nil {
			return text
		}
	}
	require.FailNow(t, "docs/"+name+" is in no directory above the test")
	return nil
}
