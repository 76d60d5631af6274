package slackstub

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// file is an upload. Only a complete one can be shown.
type file struct {
	length   int
	content  []byte
	complete bool
}

// SlackFile is the uploaded picture of an image block.
type SlackFile struct {
	ID string `json:"id"`
	// PNG is filled in when the message is accepted.
	PNG []byte `json:"-"`
}

func (s *Server) uploadURL(args url.Values) (object, error) {
	length, err := strconv.Atoi(args.Get("length"))
	if err != nil || length <= 0 || args.Get("filename") == "" {
		return nil, refuse("invalid_arguments")
	}
	id := fmt.Sprintf("F%010d", len(s.files)+1)
	s.files[id] = &file{length: length}
	return object{"file_id": id, "upload_url": "http://" + s.addr + "/upload/" + id}, nil
}

func (s *Server) serveUpload(w http.ResponseWriter, r *http.Request) {
	var content []byte
	part, _, err := r.FormFile("file")
	if err == nil {
		content, err = io.ReadAll(part)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.files[r.PathValue("id")]
	if err != nil || f == nil || f.content != nil || len(content) != f.length {
		http.Error(w, "bad upload", http.StatusBadRequest)
		return
	}
	f.content = content
}

func (s *Server) completeUpload(args url.Values) (object, error) {
	var listed []struct{ ID, Title string }
	if json.Unmarshal([]byte(args.Get("files")), &listed) != nil || len(listed) != 1 {
		return nil, refuse("invalid_arguments")
	}
	f := s.files[listed[0].ID]
	if f == nil || f.content == nil || f.complete {
		return nil, refuse("file_not_found")
	}
	f.complete = true
	return object{"files": []object{{"id": listed[0].ID, "title": listed[0].Title}}}, nil
}

// attachPictures refuses an image block whose file is not a complete picture.
func (s *Server) attachPictures(blocks []Block) error {
	for _, b := range blocks {
		if b.SlackFile == nil {
			continue
		}
		f := s.files[b.SlackFile.ID]
		if f == nil || !f.complete {
			return refusef("invalid_blocks", "invalid slack file")
		}
		if _, err := png.DecodeConfig(bytes.NewReader(f.content)); err != nil {
			return refusef("invalid_blocks", "the slack file is not a picture")
		}
		b.SlackFile.PNG = f.content
	}
	return nil
}
