package slackstub

import (
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

// refreshEvery is the least time between two refreshes of an open page.
const refreshEvery = 100 * time.Millisecond

//go:embed page
var pageFiles embed.FS

func (s *Server) pageHandler() http.Handler {
	page := template.Must(template.New("index.html").Funcs(s.pageFuncs()).ParseFS(pageFiles, "page/*.html"))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		v, err := s.view(r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
		} else if err := page.Execute(w, v); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	mux.Handle("GET /page/style.css", http.FileServerFS(pageFiles))
	mux.Handle("GET /page/app.js", http.FileServerFS(pageFiles))
	mux.HandleFunc("GET /page/changes", s.streamChanges)
	mux.Handle("POST /page/send", pageAction(s.sendFromPage))
	mux.Handle("POST /page/click", pageAction(s.clickFromPage))
	sameOrigin := http.NewCrossOriginProtection().Handler(mux)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Another site could point its own name at loopback and so pass for the same origin.
		if host, _, _ := net.SplitHostPort(r.Host); host != "127.0.0.1" && host != "localhost" {
			http.Error(w, "open this page at "+s.PageURL(), http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; style-src-attr 'unsafe-inline'; frame-ancestors 'none'")
		w.Header().Set("Cache-Control", "no-store")
		sameOrigin.ServeHTTP(w, r)
	})
}

// streamChanges sends a server-sent event at once, and another after each change.
func (s *Server) streamChanges(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		changed := s.nextChange()
		if _, err := io.WriteString(w, "data: changed\n\n"); err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		time.Sleep(refreshEvery)
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

// pageAction is something a person does on the page. Its error is shown to them.
type pageAction func(*http.Request) error

func (act pageAction) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := act(r); err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	}
}

func (s *Server) sendFromPage(r *http.Request) error {
	user, channel, thread := r.FormValue("user"), r.FormValue("channel"), r.FormValue("thread")
	text := strings.TrimSpace(r.FormValue("text"))
	command, _, _ := strings.Cut(text, " ")
	switch {
	case text == "":
		return nil
	case !strings.HasPrefix(command, "/"):
		_, err := s.Say(user, channel, thread, text)
		return err
	case command != SlashCommand:
		return fmt.Errorf("%s is not a valid command: try %s help", command, SlashCommand)
	case thread != "":
		return fmt.Errorf("%s is not supported in threads: type it in the channel", command)
	}
	if _, err := s.Command(r.Context(), user, channel, text); err != nil {
		return fmt.Errorf("%s failed: %w", command, err)
	}
	return nil
}

func (s *Server) clickFromPage(r *http.Request) error {
	m, _ := s.Message(r.FormValue("channel"), r.FormValue("ts"))
	// Matching the label and value too means that an edit cannot swap the button under the pointer.
	i := slices.IndexFunc(m.Buttons, func(b Button) bool {
		return b.ActionID == r.FormValue("action") && b.Label == r.FormValue("label") && b.Value == r.FormValue("value")
	})
	if i < 0 {
		return errors.New("that button is no longer there")
	}
	_, err := s.press(r.Context(), r.FormValue("user"), m, m.Buttons[i])
	return err
}
