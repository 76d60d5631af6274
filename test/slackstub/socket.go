package slackstub

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const (
	maxSockets      = 10
	maxAckBytes     = 20 << 10 // an ack of this size or more is silently lost
	pingEvery       = 5 * time.Second
	disconnectGrace = 10 * time.Second
)

// socket is one Socket Mode connection.
type socket struct {
	conn    *websocket.Conn
	writing sync.Mutex
	acks    sync.Map // envelope ID → chan []byte
}

// Sockets counts the Socket Mode connections that can be given a command or click.
func (s *Server) Sockets() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sockets)
}

// WaitForSocket blocks until the app has a Socket Mode connection.
func (s *Server) WaitForSocket(ctx context.Context) error {
	return s.Wait(ctx, func() bool { return s.Sockets() > 0 })
}

// Disconnect tells every connection to go, for the reason "warning", "refresh_requested" or "link_disabled".
// They get nothing further, and are closed after 10 seconds if the app has not closed them.
func (s *Server) Disconnect(reason string) {
	for _, sock := range s.takeSockets() {
		_ = sock.send(object{"type": "disconnect", "reason": reason}) // a broken one is gone already
		time.AfterFunc(disconnectGrace, sock.close)
	}
}

// DropSockets cuts every connection without notice.
func (s *Server) DropSockets() {
	for _, sock := range s.takeSockets() {
		sock.close()
	}
}

func (s *Server) takeSockets() (taken []*socket) {
	s.change(func() { taken, s.sockets = s.sockets, nil })
	return taken
}

func (s *Server) openConnection(url.Values) (object, error) {
	ticket := rand.Text()
	s.tickets[ticket] = true
	return object{"url": "ws://" + s.addr + "/link?ticket=" + ticket}, nil
}

func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request) {
	ticket := r.URL.Query().Get("ticket")
	s.mu.Lock()
	valid := s.tickets[ticket]
	delete(s.tickets, ticket)
	s.mu.Unlock()
	if !valid {
		http.Error(w, "unknown or used ticket: call apps.connections.open again", http.StatusUnauthorized)
		return
	}
	// Clients send Slack's own Origin, so the ticket is the only credential.
	upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered
	}
	conn.SetReadLimit(maxBodyBytes)
	sock := &socket{conn: conn}
	ctx, cancel := context.WithCancel(s.closed)
	defer cancel()
	go sock.keepAlive(ctx)

	// Greeting under the lock puts hello before any envelope, and counts the socket before the app can act on hello.
	admitted := false
	s.change(func() {
		if len(s.sockets) == maxSockets {
			_ = sock.send(object{"type": "disconnect", "reason": "too_many_websockets"})
			return
		}
		hello := object{"type": "hello", "num_connections": len(s.sockets) + 1, "connection_info": object{"app_id": AppID}}
		if admitted = sock.send(hello) == nil; admitted {
			s.sockets = append(s.sockets, sock)
		}
	})
	if admitted {
		s.readAcks(sock)
		s.change(func() { s.sockets = slices.DeleteFunc(s.sockets, func(other *socket) bool { return other == sock }) })
	}
}

func (s *Server) readAcks(sock *socket) {
	for {
		_, data, err := sock.conn.ReadMessage()
		if err != nil {
			return
		}
		s.keep(data)
		var ack struct {
			EnvelopeID string          `json:"envelope_id"`
			Payload    json.RawMessage `json:"payload"`
		}
		if len(data) >= maxAckBytes || json.Unmarshal(data, &ack) != nil {
			continue
		}
		if waiter, ok := sock.acks.LoadAndDelete(ack.EnvelopeID); ok {
			waiter.(chan []byte) <- ack.Payload
		}
	}
}

// keepAlive pings until ctx ends, then closes the connection.
func (sock *socket) keepAlive(ctx context.Context) {
	defer sock.close()
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = sock.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(pingEvery)) // the reader notices a break
		case <-ctx.Done():
			return
		}
	}
}

// deliver sends one envelope and returns the payload of its ack.
func (sock *socket) deliver(ctx context.Context, ex *exchange) ([]byte, error) {
	id, acked := rand.Text(), make(chan []byte, 1)
	sock.acks.Store(id, acked)
	defer sock.acks.Delete(id)
	envelope := object{"envelope_id": id, "type": "slash_commands", "accepts_response_payload": true, "payload": ex.payload}
	if ex.clicked != nil {
		envelope["type"], envelope["accepts_response_payload"] = "interactive", false
	}
	if err := sock.send(envelope); err != nil {
		return nil, fmt.Errorf("send over Socket Mode: %w", err)
	}
	select {
	case payload := <-acked:
		return payload, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (sock *socket) send(frame object) error {
	sock.writing.Lock()
	defer sock.writing.Unlock()
	if err := sock.conn.SetWriteDeadline(time.Now().Add(disconnectGrace)); err != nil {
		return err
	}
	return sock.conn.WriteJSON(frame)
}

func (sock *socket) close() { _ = sock.conn.Close() }
