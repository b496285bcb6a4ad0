package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/upgraded/upgraded/plugins"
	api "github.com/upgraded/upgraded/plugins/kube"
)

// webhook is an admission or a conversion webhook. Mutating ones have every field of the validating kind.
type webhook struct {
	admissionv1.ValidatingWebhook
	subject string
	// converts is the list that makes the API server call a conversion webhook, and is empty for admission.
	converts string
	// idle marks a conversion webhook that has nothing to convert.
	idle bool
}

// oldTimeout applies where there is no timeoutSeconds: to conversion, and to admission before 1.14.
const oldTimeout = 30 * time.Second

func (w webhook) timeout() time.Duration {
	if w.TimeoutSeconds == nil {
		return oldTimeout
	}
	return time.Duration(*w.TimeoutSeconds) * time.Second
}

// failsClosed reports whether requests fail while the webhook is down.
func (w webhook) failsClosed() bool {
	return w.converts != "" && !w.idle || w.FailurePolicy != nil && *w.FailurePolicy == admissionv1.Fail
}

// harmless reports whether the webhook has promised to change nothing on a dry run.
func (w webhook) harmless() bool {
	return w.SideEffects != nil && (*w.SideEffects == admissionv1.SideEffectClassNone || *w.SideEffects == admissionv1.SideEffectClassNoneOnDryRun)
}

// covers reports whether one of the webhook's rules names the operation on the resource.
func (w webhook) covers(operation admissionv1.OperationType, r apiResource) bool {
	names := func(list []string, name string) bool {
		return slices.Contains(list, name) || slices.Contains(list, "*") || slices.Contains(list, "*/*")
	}
	return slices.ContainsFunc(w.Rules, func(rule admissionv1.RuleWithOperations) bool {
		inScope := rule.Scope == nil || *rule.Scope == admissionv1.AllScopes || r.namespaced == (*rule.Scope == admissionv1.NamespacedScope)
		return inScope && (slices.Contains(rule.Operations, operation) || slices.Contains(rule.Operations, admissionv1.OperationAll)) &&
			names(rule.APIGroups, r.Group) && names(rule.APIVersions, r.Version) && names(rule.Resources, r.plural)
	})
}

// selects treats a missing selector as the API server does, as one that matches everything.
func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(cmp.Or(selector, &metav1.LabelSelector{}))
	return err == nil && parsed.Matches(labels.Set(set))
}

func admissionWebhooks(ctx context.Context, env *plugins.Env) ([]webhook, error) {
	var hooks []webhook
	for _, plural := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		configurations, err := listServed[admissionv1.ValidatingWebhookConfiguration](ctx, env,
			"/apis/admissionregistration.k8s.io/v1/"+plural, "/apis/admissionregistration.k8s.io/v1beta1/"+plural)
		if err != nil {
			return nil, err
		}
		for _, configuration := range configurations {
			for _, hook := range configuration.Webhooks {
				// With no rules, nothing is ever sent to it.
				if len(hook.Rules) > 0 {
					hooks = append(hooks, webhook{ValidatingWebhook: hook, subject: configuration.Name + "/" + hook.Name})
				}
			}
		}
	}
	return hooks, nil
}

// definition is the part of a CustomResourceDefinition that concerns conversion.
type definition struct {
	Metadata struct{ Name string }
	Spec     struct {
		Group    string
		Names    struct{ Plural string }
		Versions []struct {
			Name            string
			Served, Storage bool
		}
		Conversion struct {
			Webhook *struct {
				ClientConfig admissionv1.WebhookClientConfig
			}
		}
	}
	Status struct{ StoredVersions []string }
}

const definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// conversionWebhooks reads the definitions, whose schemas run to many megabytes, only when one has changed since the last round.
func conversionWebhooks(ctx context.Context, env *plugins.Env) ([]webhook, error) {
	var versions strings.Builder
	for d, err := range api.EachMetadata(ctx, env, definitionsPath) {
		if apierrors.IsNotFound(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		versions.WriteString(string(d.UID) + "@" + d.ResourceVersion + " ")
	}
	return plugins.Kept(ctx, env, definitionsPath, versions.String(), func(ctx context.Context) ([]webhook, error) { return readConversions(ctx, env) })
}

func readConversions(ctx context.Context, env *plugins.Env) ([]webhook, error) {
	definitions, err := listServed[definition](ctx, env, definitionsPath)
	var hooks []webhook
	for _, d := range definitions {
		if d.Spec.Conversion.Webhook == nil {
			continue
		}
		hook := webhook{subject: d.Metadata.Name, idle: len(d.Status.StoredVersions) < 2}
		hook.ClientConfig = d.Spec.Conversion.Webhook.ClientConfig
		for _, v := range d.Spec.Versions {
			if other := v.Served && !v.Storage; other || hook.converts == "" {
				hook.converts, hook.idle = "/apis/"+d.Spec.Group+"/"+v.Name+"/"+d.Spec.Names.Plural, hook.idle && !other
			}
		}
		hooks = append(hooks, hook)
	}
	return hooks, err
}
