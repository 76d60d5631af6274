package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// These keep a transaction within etcd's limits of 128 operations and 1.5 MiB.
const (
	maxBatch      = 120
	maxBatchBytes = 1 << 20
)

// etcd is the URL of a server's JSON gateway.
type etcd string

type entry struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

func (e etcd) under(ctx context.Context, prefix string) ([]entry, error) {
	body, err := call(ctx, e, "range", map[string][]byte{"key": []byte(prefix), "range_end": []byte(prefix + "\xff")})
	if err != nil {
		return nil, err
	}
	var reply struct{ KVs []entry }
	err = json.Unmarshal(body, &reply)
	return reply.KVs, err
}

func (e etcd) put(ctx context.Context, entries []entry) error {
	var puts []map[string]entry
	for _, kv := range entries {
		puts = append(puts, map[string]entry{"request_put": kv})
	}
	_, err := call(ctx, e, "txn", map[string][]map[string]entry{"success": puts})
	return err
}

func call[T any](ctx context.Context, e etcd, method string, arguments T) ([]byte, error) {
	body, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(e)+"/v3/kv/"+method, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("etcd refused a %s: %s", method, body)
	}
	return body, err
}
