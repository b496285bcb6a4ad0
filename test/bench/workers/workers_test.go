package main

import "testing"

func TestTheSchedulerComesNearTheBound(t *testing.T) {
	const window = workers / 10
	for seed := range uint64(5) {
		c := newCluster(seed, 1)
		bound, _ := c.lowerBound(window)
		o := scheduled(c, window)
		if o.total < bound || o.total > bound*115/100 || o.evictionsPerPod > 1.3 || o.peakOut > window || o.violations+o.left > 0 {
			t.Errorf("seed %d: %+v, against a bound of %s", seed, o, bound)
		}
	}
}
