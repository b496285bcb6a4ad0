// Command workers simulates the upgrade of 200 workers in virtual time, with the real scheduler and with two plainer orders.
package main

import (
	"flag"
	"fmt"
	"os"
	"text/tabwriter"
	"time"
)

func main() {
	seeds := flag.Uint64("seeds", 10, "how many workloads to simulate")
	zones := flag.Int("zones", 1, "how many zones the workers are in; the bound ignores them")
	flag.Parse()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "seed\torder\ttime\tbound\tset by\ttime/bound\tpeak out\tevictions/pod\tviolations\tunfinished")
	for seed := range *seeds {
		for _, order := range []struct {
			name   string
			window int
			run    func(*cluster, int) outcome
		}{{"scheduler, 10%", workers / 10, scheduled}, {"scheduler, 20%", workers / 5, scheduled}, {"20% batches", workers / 5, batched}, {"serial", 1, batched}} {
			c := newCluster(seed, max(1, *zones))
			bound, by := c.lowerBound(order.window)
			o := order.run(c, order.window)
			fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%.3f\t%d\t%.2f\t%d\t%d\n", seed, order.name, o.total.Round(time.Second), bound.Round(time.Second), by,
				float64(o.total)/float64(bound), o.peakOut, o.evictionsPerPod, o.violations, o.left)
		}
	}
	_ = table.Flush()
}
