package kubeadm

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/upgraded/upgraded/internal/kube"
	"github.com/upgraded/upgraded/steps"
)

// Clients back off when their API server restarts. Until kube-proxy, DNS and the ingress controllers watch
// endpoints again they send traffic to pods that have gone, though all of them are Ready.

// watcherPatience is client-go's longest back-off, twice: once to watch again, and once more to list.
// A watcher that has not returned by then has left for good.
const watcherPatience = 2 * time.Minute

// countWatchers returns how many clients watch endpoints, across all API servers.
func countWatchers(ctx context.Context, api API, planes []plane) (int, error) {
	var count atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range planes {
		group.Go(func() error {
			metrics, err := api.Ask(ctx, p.Node, "/metrics")
			count.Add(endpointWatches(metrics))
			return err
		})
	}
	err := group.Wait()
	return int(count.Load()), err
}

// endpointWatches adds Endpoints to EndpointSlices, since a new version may move a component from one to the other.
func endpointWatches(metrics []byte) (count int64) {
	for line := range bytes.Lines(metrics) {
		has := func(label string) bool { return bytes.Contains(line, []byte(label)) }
		if bytes.HasPrefix(line, []byte("apiserver_longrunning_requests{")) && has(`verb="WATCH"`) &&
			(has(`,resource="endpoints"`) || has(`,resource="endpointslices"`)) {
			value, _ := strconv.ParseFloat(string(bytes.TrimSpace(line[bytes.LastIndexByte(line, '}')+1:])), 64)
			count += int64(value)
		}
	}
	return count
}

// awaitWatchers holds a drain until as many clients watch endpoints as at the start.
func (r *run) awaitWatchers(ctx context.Context, watch steps.Watch, node string) error {
	if r.Watchers == 0 || r.watchersBack.Load() {
		return nil
	}
	if r.view.Sync(ctx) == nil && !slices.ContainsFunc(r.view.PodsOn(node), kube.Moves) {
		return nil
	}
	const why = "clients are reconnecting to the API"
	watch.Allow(watcherPatience, why)
	defer watch.Allow(0, why)
	for until := time.Now().Add(watcherPatience); time.Now().Before(until); {
		count, err := countWatchers(ctx, r.api, r.Planes)
		if err == nil && count >= r.Watchers {
			break
		}
		watch.Waiting(steps.Blocker{
			Reason: steps.ReasonAPIUnavailable,
			Cause:  fmt.Sprintf("%d of %d clients watch endpoints again since the API server's restart", count, r.Watchers),
		})
		// A server's metrics are megabytes, so they are not asked for often.
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	r.watchersBack.Store(true)
	return nil
}
