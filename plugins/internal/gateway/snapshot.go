package gateway

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

// maxBytes limits one answer, and all the answers that a snapshot keeps. Past that it shares only requests in flight.
const maxBytes = 256 << 20

// Snapshot returns a transport that makes equal GETs once. They run under ctx, so one caller's deadline fails no other.
func Snapshot(ctx context.Context, next http.RoundTripper) http.RoundTripper {
	return &snapshot{ctx: ctx, next: next}
}

type snapshot struct {
	ctx     context.Context
	next    http.RoundTripper
	answers sync.Map // question to *answer
	kept    atomic.Int64
}

type question struct{ path, query, accept string }

type answer struct {
	done   chan struct{}
	status int
	header http.Header
	body   []byte
	err    error
}

func (s *snapshot) RoundTrip(request *http.Request) (*http.Response, error) {
	query := request.URL.Query()
	// A continue token pins the version of its list, so later pages stay the same without being kept.
	if request.Method != http.MethodGet || query.Has("watch") || query.Has("follow") || query.Get("continue") != "" {
		return s.next.RoundTrip(request)
	}
	// client-go derives timeout from the caller's settings; it does not change the answer.
	query.Del("timeout")
	q := question{request.URL.Path, query.Encode(), request.Header.Get("Accept")}
	stored, asked := s.answers.LoadOrStore(q, &answer{done: make(chan struct{})})
	a := stored.(*answer)
	if !asked {
		request := request.Clone(s.ctx)
		go func() {
			defer close(a.done)
			a.err = a.fetch(s.next, request)
			// Failures are forgotten, or a retry could never succeed.
			settled := a.err == nil && (a.status == http.StatusOK || a.status == http.StatusNotFound)
			if !settled || s.kept.Add(int64(len(a.body))) > maxBytes {
				s.answers.Delete(q)
			}
		}()
	}
	select {
	case <-a.done:
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
	if a.err != nil {
		return nil, a.err
	}
	return &http.Response{
		StatusCode:    a.status,
		Header:        a.header.Clone(),
		Body:          io.NopCloser(bytes.NewReader(a.body)),
		ContentLength: int64(len(a.body)),
		Request:       request,
	}, nil
}

func (a *answer) fetch(next http.RoundTripper, request *http.Request) error {
	response, err := next.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	a.status, a.header = response.StatusCode, response.Header
	a.body, err = io.ReadAll(io.LimitReader(response.Body, maxBytes+1))
	if len(a.body) > maxBytes {
		return fmt.Errorf("the answer is larger than %d MiB; list in pages", maxBytes>>20)
	}
	return err
}
