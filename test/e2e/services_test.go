//go:build lab

package e2e

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/upgraded/upgraded/state"
	"github.com/upgraded/upgraded/test/lab"
)

// These loopback addresses are those of the lab's network, where upgraded runs too.
const (
	daemonAddress       = "127.0.0.1:9464"
	prometheusAddress   = "127.0.0.1:9090"
	alertmanagerAddress = "127.0.0.1:9093"
)

//go:embed testdata/receiver.py
var receiverProgram string

// request returns the body of an answer from within the lab's network. With a body of JSON it is a POST.
func (c *cluster) request(address, path, body string) (string, error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(interrupted, method, "http://"+address+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DialContext: c.Dial, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return string(answer), err
}

// mustRequest tries a few times, since the server may be starting.
func (c *cluster) mustRequest(address, path, body string) (answer string) {
	c.t.Helper()
	c.retry("ask "+address+path, func() (err error) {
		answer, err = c.request(address, path, body)
		return err
	})
	return answer
}

// runService runs the program of a Debian package, which has the same name, until the test ends.
func (c *cluster) runService(program, address string, flags ...string) {
	c.t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		c.t.Fatalf("%v; run \"apt-get install %s\"", err, program)
	}
	cmd := c.Command(interrupted, program, append(flags, "--web.listen-address="+address, "--log.level=warn")...)
	output := c.t.Output()
	cmd.Stdout, cmd.Stderr = output, output
	c.check(cmd.Start())
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended already.
		_ = cmd.Wait()
	})
	c.mustRequest(address, "/-/ready", "")
}

// runPrometheus scrapes the daemon, and evaluates the rules that are shipped.
func (c *cluster) runPrometheus() {
	c.t.Helper()
	rules, err := filepath.Abs("../../deploy/prometheus/rules.yaml")
	c.check(err)
	config := fmt.Sprintf(`
rule_files: [%q]
scrape_configs:
  - job_name: upgraded
    scrape_interval: 2s
    honor_labels: true
    static_configs:
      - targets: [%q]
`, rules, daemonAddress)
	c.runService("prometheus", prometheusAddress,
		"--config.file="+writeTemp(c.t, "prometheus.yaml", config), "--storage.tsdb.path="+c.t.TempDir())
}

// awaitSeries waits until a PromQL query returns anything. That takes an evaluation of the rules at most.
func (c *cluster) awaitSeries(query string) {
	c.t.Helper()
	found := poll(time.Minute, func() bool {
		var answer struct {
			Data struct{ Result []json.RawMessage }
		}
		c.check(json.Unmarshal([]byte(c.mustRequest(prometheusAddress, "/api/v1/query?query="+url.QueryEscape(query), "")), &answer))
		return len(answer.Data.Result) > 0
	})
	if !found {
		c.t.Errorf("Prometheus has no %s; its alerts are %s", query, c.mustRequest(prometheusAddress, "/api/v1/alerts", ""))
		return
	}
	c.logf("Prometheus has %s", query)
}

// receiverHost must keep its power.
const receiverHost = "cp1"

// runReceiver returns the address of a server for --notify-url.
func (c *cluster) runReceiver() string {
	c.t.Helper()
	c.on(receiverHost, `: >/run/notices; printf %s "$1" >/run/receiver.py; systemd-run --unit=receiver python3 /run/receiver.py`, receiverProgram)
	return lab.Address(receiverHost) + ":8099"
}

// notices lists what was posted to a path of the receiver: a halt's reason, or else the run's state.
func (c *cluster) notices(path string) (told []string) {
	c.t.Helper()
	for line := range strings.Lines(c.on(receiverHost, "cat /run/notices")) {
		body, ok := strings.CutPrefix(line, path+" ")
		if !ok {
			c.t.Fatalf("a notice was not posted to %s: %s", path, line)
		}
		var notice struct {
			State string
			Halt  *state.Halt
		}
		c.check(json.Unmarshal([]byte(body), &notice))
		if notice.Halt != nil {
			notice.State = string(notice.Halt.Reason)
		}
		told = append(told, notice.State)
	}
	return told
}
