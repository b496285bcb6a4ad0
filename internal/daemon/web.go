package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/upgraded/upgraded/steps"
)

const (
	// DefaultListen is where /metrics is served unless the operator says otherwise.
	DefaultListen = "127.0.0.1:9464"
	// ListenOff serves nothing.
	ListenOff = "off"

	// scrapeWait covers Prometheus's default interval of a minute.
	scrapeWait = 65 * time.Second
	// lastResponse is how long a closing server lets a response go out.
	lastResponse = 2 * time.Second
	// scraperHeader tells Prometheus and its kin from a person with curl.
	scraperHeader = "X-Prometheus-Scrape-Timeout-Seconds"
)

type web struct {
	server  *http.Server
	address string
	say     func(string)

	mu         sync.Mutex
	lastScrape time.Time
	// nextScrape is closed once a scrape that begins after now has been answered.
	nextScrape chan struct{}
}

func serveWeb(address, usual string, metrics http.Handler, say func(string)) (*web, error) {
	listener, err := net.Listen("tcp", cmp.Or(address, usual))
	if err != nil && address == "" {
		say(usual + " is in use, so metrics go to another port; choose one with --listen")
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, &steps.InputError{Err: fmt.Errorf("--listen: %w; give a free HOST:PORT, or %q", err, ListenOff)}
	}
	w := &web{address: listener.Addr().String(), say: say, nextScrape: make(chan struct{})}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", w.notingScrapes(metrics))
	mux.HandleFunc("GET /healthz", func(out http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(out, "ok\n") })
	w.server = &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	go func() { _ = w.server.Serve(listener) }()
	return w, nil
}

func (w *web) notingScrapes(metrics http.Handler) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		if request.Header.Get(scraperHeader) != "" {
			w.mu.Lock()
			defer close(w.nextScrape)
			w.lastScrape, w.nextScrape = time.Now(), make(chan struct{})
			w.mu.Unlock()
		}
		metrics.ServeHTTP(out, request)
	})
}

func (w *web) awaitScrape(ctx context.Context) {
	w.mu.Lock()
	last, next := w.lastScrape, w.nextScrape
	w.mu.Unlock()
	ctx, cancel := context.WithDeadline(ctx, last.Add(scrapeWait))
	defer cancel()
	if ctx.Err() != nil {
		return
	}
	w.say("Waiting for Prometheus's next scrape, so that it sees how the run ended")
	select {
	case <-next:
	case <-ctx.Done():
	}
}

func (w *web) close() {
	ctx, cancel := context.WithTimeout(context.Background(), lastResponse)
	defer cancel()
	if w.server.Shutdown(ctx) != nil {
		w.server.Close()
	}
}
