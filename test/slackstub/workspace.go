package slackstub

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Channel is a conversation. Every user is in every channel; the bot is too, unless BotAbsent.
type Channel struct {
	ID        string // made up if empty
	Name      string // without the #
	Private   bool
	BotAbsent bool
	Archived  bool
}

// User is a person. One whose Team is not TeamID is in a shared channel from outside: they click but run no commands.
type User struct {
	ID   string // made up if empty
	Name string
	Team string // TeamID if empty
}

type channel struct {
	Channel
	messages []*Message // oldest first, with replies and ephemeral messages
}

// AddChannel adds a channel and returns it with its ID.
func (s *Server) AddChannel(c Channel) Channel {
	s.change(func() {
		c.ID = cmp.Or(c.ID, s.newID("C"))
		c.Name = strings.TrimPrefix(c.Name, "#")
		s.channels = append(s.channels, &channel{Channel: c})
	})
	return c
}

// ChangeChannel edits a channel in place. edit must not call the server.
func (s *Server) ChangeChannel(channel string, edit func(*Channel)) (err error) {
	s.change(func() {
		if c := s.channel(channel); c != nil {
			edit(&c.Channel)
		} else {
			err = errNoChannel(channel)
		}
	})
	return err
}

// Archive archives a channel.
func (s *Server) Archive(channel string) error {
	return s.ChangeChannel(channel, func(c *Channel) { c.Archived = true })
}

// RemoveBot takes the bot out of a channel.
func (s *Server) RemoveBot(channel string) error {
	return s.ChangeChannel(channel, func(c *Channel) { c.BotAbsent = true })
}

// InviteBot puts the bot in a channel.
func (s *Server) InviteBot(channel string) error {
	return s.ChangeChannel(channel, func(c *Channel) { c.BotAbsent = false })
}

// AddUser adds a user and returns them with their ID and team.
func (s *Server) AddUser(u User) User {
	s.change(func() {
		u.ID = cmp.Or(u.ID, s.newID("U"))
		u.Team = cmp.Or(u.Team, TeamID)
		s.users = append(s.users, u)
	})
	return u
}

// SetGroup creates or replaces the user group with the given ID, such as "S0ONCALL".
func (s *Server) SetGroup(id string, userIDs ...string) {
	s.change(func() { s.groups[id] = append([]string{}, userIDs...) })
}

func (s *Server) channel(ref string) *channel {
	for _, c := range s.channels {
		if c.ID == ref || c.Name == strings.TrimPrefix(ref, "#") {
			return c
		}
	}
	return nil
}

func (s *Server) user(ref string) (User, bool) {
	i := slices.IndexFunc(s.users, func(u User) bool { return u.ID == ref || u.Name == ref })
	if i < 0 {
		return User{}, false
	}
	return s.users[i], true
}

// locate finds who is acting and where, and refuses an archived channel as Slack's client does.
func (s *Server) locate(user, channel string) (User, *channel, error) {
	u, known := s.user(user)
	c := s.channel(channel)
	switch {
	case !known:
		return u, nil, fmt.Errorf("no user %q: add them with AddUser", user)
	case c == nil:
		return u, nil, errNoChannel(channel)
	case c.Archived:
		return u, nil, fmt.Errorf("#%s is archived", c.Name)
	}
	return u, c, nil
}

// displayName gives the name that Slack shows for a user or channel ID, or else the ID.
func (s *Server) displayName(id string) string {
	if u, ok := s.user(id); ok {
		return u.Name
	}
	if c := s.channel(id); c != nil {
		return c.Name
	}
	if id == BotUserID {
		return BotName
	}
	return id
}

func errNoChannel(ref string) error {
	return fmt.Errorf("no channel %q: add it with AddChannel", ref)
}
