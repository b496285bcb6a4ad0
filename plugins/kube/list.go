package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/upgraded/upgraded/plugins"
)

const (
	pageSize = 500
	// The second form is for servers before 1.15, and the third for aggregated ones that know neither.
	acceptMetadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," +
		"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1beta1,application/json"
)

// Get decodes the snapshot's answer for path, which may have a query. Its errors work with apierrors.IsNotFound and the like.
func Get[T any](ctx context.Context, env *plugins.Env, path string) (T, error) {
	var value T
	err := getJSON(ctx, core(env, runtime.ContentTypeJSON).RESTClient().Get().RequestURI(path), &value)
	if err != nil {
		err = fmt.Errorf("get %s: %w", path, err)
	}
	return value, err
}

// List returns the items at path, such as "/apis/apps/v1/daemonsets", which may have a query.
// T is an API type, or a struct with just the fields wanted. The list is fetched in pages and
// decoded once in a round, so the slice is shared: do not change or sort it.
func List[T any](ctx context.Context, env *plugins.Env, path string) ([]T, error) {
	return listJSON[T](ctx, env, path, runtime.ContentTypeJSON)
}

// Metadata is List without the objects' bodies.
func Metadata(ctx context.Context, env *plugins.Env, path string) ([]metav1.PartialObjectMetadata, error) {
	return listJSON[metav1.PartialObjectMetadata](ctx, env, path, acceptMetadata)
}

// Pods returns every pod, shared like a List. At a gate, prefer PodsOn.
func Pods(ctx context.Context, env *plugins.Env) ([]corev1.Pod, error) {
	return listPods(ctx, env, "")
}

// PodsOn returns the pods of one node, shared like a List.
func PodsOn(ctx context.Context, env *plugins.Env, node string) ([]corev1.Pod, error) {
	return listPods(ctx, env, "spec.nodeName="+node)
}

// Nodes returns every Node, shared like a List.
func Nodes(ctx context.Context, env *plugins.Env) ([]corev1.Node, error) {
	return paged(ctx, env, "nodes", func(ctx context.Context, token string) ([]corev1.Node, string, error) {
		page, err := core(env, acceptCompact).Nodes().List(ctx, metav1.ListOptions{Limit: pageSize, Continue: token})
		return page.Items, page.Continue, err
	})
}

func listPods(ctx context.Context, env *plugins.Env, fields string) ([]corev1.Pod, error) {
	name := "pods"
	if fields != "" {
		name += " with " + fields
	}
	return paged(ctx, env, name, func(ctx context.Context, token string) ([]corev1.Pod, string, error) {
		page, err := core(env, acceptCompact).Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields, Limit: pageSize, Continue: token})
		return page.Items, page.Continue, err
	})
}

// The two longest lists come as protobuf, which is smaller and much quicker to decode.
const acceptCompact = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON

func core(env *plugins.Env, accept string) *corev1client.CoreV1Client {
	config := Config(env.Snapshot())
	config.AcceptContentTypes = accept
	return corev1client.NewForConfigOrDie(config)
}

func listJSON[T any](ctx context.Context, env *plugins.Env, path, accept string) ([]T, error) {
	return paged(ctx, env, path, func(ctx context.Context, token string) ([]T, string, error) {
		request := core(env, accept).RESTClient().Get().RequestURI(path).Param("limit", strconv.Itoa(pageSize))
		if token != "" {
			request = request.Param("continue", token)
		}
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []T             `json:"items"`
		}
		err := getJSON(ctx, request, &page)
		return page.Items, page.Metadata.Continue, err
	})
}

func getJSON(ctx context.Context, request *rest.Request, into any) error {
	result := request.Do(ctx)
	// Unlike Raw, Error carries the server's own explanation.
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}

func paged[T any](ctx context.Context, env *plugins.Env, name string, page func(ctx context.Context, token string) ([]T, string, error)) ([]T, error) {
	return plugins.Shared(ctx, env, name, func(ctx context.Context) ([]T, error) {
		var pages [][]T
		for token := ""; ; {
			items, next, err := page(ctx, token)
			if err != nil {
				return nil, fmt.Errorf("list %s: %w", name, err)
			}
			pages = append(pages, items)
			if token = next; token == "" {
				return slices.Concat(pages...), nil
			}
		}
	})
}
