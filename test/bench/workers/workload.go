package main

import (
	"math/rand/v2"
	"time"
)

const (
	workers = 200
	// Two thirds of the pod slots are taken.
	podsPerNode, slotsPerNode = 20, 30
)

// workload is a Deployment or a StatefulSet.
type workload struct {
	replicas int
	// maxUnavailable is 0 without a budget.
	maxUnavailable int
	// stateful pods are replaced only once they have stopped.
	stateful bool
	// grace is declared. stop and start are what its pods really take, give or take a fifth.
	grace, stop, start time.Duration
}

func newWorkload(random *rand.Rand) workload {
	sizes := weighted(random, map[int][2]int{30: {1, 2}, 70: {3, 6}, 92: {7, 20}, 100: {21, 60}})
	w := workload{replicas: between(random, sizes)}
	if w.replicas > 1 {
		w.maxUnavailable = weighted(random, map[int]int{30: 0, 65: 1, 75: 2, 100: (w.replicas + 3) / 4})
	}
	w.stateful = w.replicas <= 6 && random.IntN(100) < 15
	w.grace = weighted(random, map[int]time.Duration{92: 30 * time.Second, 98: 2 * time.Minute, 100: 5 * time.Minute})
	w.stop = w.grace * time.Duration(between(random, [2]int{10, 100})) / 100
	w.start = time.Duration(between(random, weighted(random, map[int][2]int{85: {5, 20}, 100: {30, 60}}))) * time.Second
	return w
}

// weighted picks a choice. The keys are cumulative percentages.
func weighted[T any](random *rand.Rand, choices map[int]T) T {
	for percent := 1 + random.IntN(100); ; percent++ {
		if choice, found := choices[percent]; found {
			return choice
		}
	}
}

func between(random *rand.Rand, ends [2]int) int { return ends[0] + random.IntN(ends[1]-ends[0]+1) }

func roughly(random *rand.Rand, d time.Duration) time.Duration {
	return d * time.Duration(between(random, [2]int{80, 120})) / 100
}
