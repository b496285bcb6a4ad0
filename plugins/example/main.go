// Command alertmanager is a plugin that refuses an upgrade while critical alerts are firing.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/upgraded/upgraded/plugins"
)

func main() {
	plugins.Serve(plugins.New(plugins.Description{Name: "critical-alerts", Summary: "No critical alert is firing"}, run))
}

func run(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
	var settings struct{ URL string }
	if err := env.Settings(&settings); err != nil {
		return nil, err
	}
	const firing = "/api/v2/alerts?silenced=false&inhibited=false&filter=severity%3Dcritical"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(settings.URL, "/")+firing, nil)
	if err != nil || request.Host == "" { // err would quote the URL, which may hold a password
		return nil, errors.New("put `url: http://HOST:9093` in alertmanager.yaml, beside the plugin")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var alerts []struct{ Labels, Annotations map[string]string }
	if response.StatusCode != http.StatusOK || json.NewDecoder(response.Body).Decode(&alerts) != nil {
		return nil, fmt.Errorf("%s answered %s, with no list of alerts", request.Host, response.Status)
	}
	var findings []plugins.Finding
	for _, alert := range alerts {
		name := alert.Labels["alertname"]
		findings = append(findings, plugins.Block(name, "critical alert is firing: "+cmp.Or(alert.Annotations["summary"], name),
			"resolve it, or silence it in Alertmanager"))
	}
	return findings, nil
}
