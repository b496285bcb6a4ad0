package plugintest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// apiServer is a read-only stand-in for the Kubernetes API.
type apiServer struct {
	handlers, objects *http.ServeMux
	stored            map[schema.GroupVersionResource][]*unstructured.Unstructured
}

func newAPIServer(objects []runtime.Object, handlers map[string]http.HandlerFunc) (*apiServer, error) {
	s := &apiServer{http.NewServeMux(), http.NewServeMux(), map[schema.GroupVersionResource][]*unstructured.Unstructured{}}
	for _, object := range objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		if err != nil {
			return nil, err
		}
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
		if err != nil {
			return nil, err
		}
		stored := &unstructured.Unstructured{Object: content}
		stored.SetGroupVersionKind(kinds[0])
		resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
		s.stored[resource] = append(s.stored[resource], stored)
	}
	for pattern, handler := range handlers {
		s.handlers.Handle(pattern, handler)
	}
	for _, root := range []string{"/api/{version}", "/apis/{group}/{version}"} {
		for _, scope := range []string{"", "/namespaces/{namespace}"} {
			s.objects.HandleFunc("GET "+root+scope+"/{resource}", s.read)
			s.objects.HandleFunc("GET "+root+scope+"/{resource}/{name}", s.read)
		}
	}
	return s, nil
}

func (s *apiServer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if request.Body == nil {
		request.Body = http.NoBody
	}
	mux := s.objects
	if _, pattern := s.handlers.Handler(request); pattern != "" {
		mux = s.handlers
	}
	recorder := httptest.NewRecorder()
	recorder.Header().Set("Content-Type", runtime.ContentTypeJSON)
	mux.ServeHTTP(recorder, request)
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func (s *apiServer) read(w http.ResponseWriter, r *http.Request) {
	resource := schema.GroupVersionResource{Group: r.PathValue("group"), Version: r.PathValue("version"), Resource: r.PathValue("resource")}
	namespace, name, query := r.PathValue("namespace"), r.PathValue("name"), r.URL.Query()
	byLabel, labelErr := labels.Parse(query.Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(query.Get("fieldSelector"))
	if err := errors.Join(labelErr, fieldErr); err != nil {
		Fail(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	matching := slices.DeleteFunc(slices.Clone(s.stored[resource]), func(o *unstructured.Unstructured) bool {
		return namespace != "" && o.GetNamespace() != namespace || name != "" && o.GetName() != name ||
			!byLabel.Matches(labels.Set(o.GetLabels())) || !byField.Matches(objectFields(o.Object))
	})
	switch {
	case query.Has("watch"):
		Fail(w, apierrors.NewMethodNotSupported(resource.GroupResource(), "watch"))
	case name != "" && len(matching) > 0:
		_ = json.NewEncoder(w).Encode(matching[0])
	case name != "" || s.stored[resource] == nil && !builtIn(resource.GroupVersion()):
		Fail(w, apierrors.NewNotFound(resource.GroupResource(), name))
	default:
		var page struct {
			Metadata metav1.ListMeta              `json:"metadata"`
			Items    []*unstructured.Unstructured `json:"items"`
		}
		from, _ := strconv.Atoi(query.Get("continue"))
		page.Items = matching[from:]
		if limit, _ := strconv.Atoi(query.Get("limit")); limit > 0 && limit < len(page.Items) {
			page.Items, page.Metadata.Continue = page.Items[:limit], strconv.Itoa(from+limit)
		}
		_ = json.NewEncoder(w).Encode(page)
	}
}

func builtIn(gv schema.GroupVersion) bool {
	return scheme.Scheme.IsVersionRegistered(gv) || gv.Group == "apiregistration.k8s.io" || gv.Group == "apiextensions.k8s.io"
}

// Fail answers as an API server does when it refuses a request. It is for Cluster.Handlers.
func Fail(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.Kind, status.APIVersion = "Status", "v1"
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
}

// objectFields lets a field selector name any field.
type objectFields map[string]any

func (o objectFields) Has(field string) bool { return o.Get(field) != "" }

func (o objectFields) Get(field string) string {
	if value, found, _ := unstructured.NestedFieldNoCopy(o, strings.Split(field, ".")...); found {
		return fmt.Sprint(value)
	}
	return ""
}
