package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// A Widget's spec says how its reconcile goes: size (it reports a status, and fails below 0),
// hang, protected (its clean-up fails) and secretRef (its clean-up needs that Secret).
type reconciler struct {
	client.Client
	uncached client.Reader
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	widget := newWidget()
	if err := r.Get(ctx, request.NamespacedName, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	// The file stands for something outside the cluster.
	external := filepath.Join(*store, string(widget.GetUID()))
	if widget.GetDeletionTimestamp() == nil && controllerutil.AddFinalizer(widget, *finalizer) {
		return ctrl.Result{}, errors.Join(os.WriteFile(external, nil, 0o600), r.Update(ctx, widget))
	}
	if _, paused := widget.GetAnnotations()["cluster.x-k8s.io/paused"]; paused {
		return ctrl.Result{}, nil
	}
	if widget.GetDeletionTimestamp() == nil {
		return ctrl.Result{}, r.resize(ctx, widget)
	}
	if err := r.mayCleanUp(ctx, widget); err != nil {
		return ctrl.Result{}, errors.Join(err, r.report(ctx, widget, "False", "CleanUpFailed", err.Error()))
	}
	controllerutil.RemoveFinalizer(widget, *finalizer)
	return ctrl.Result{}, errors.Join(os.RemoveAll(external), r.Update(ctx, widget))
}

func (r reconciler) resize(ctx context.Context, widget *unstructured.Unstructured) error {
	if hang, _, _ := unstructured.NestedBool(widget.Object, "spec", "hang"); hang {
		<-ctx.Done()
	}
	size, sized, _ := unstructured.NestedInt64(widget.Object, "spec", "size")
	if !sized {
		return nil
	}
	if size < 0 {
		err := errors.New("the size must not be negative")
		return errors.Join(err, r.report(ctx, widget, "False", "ResizeFailed", err.Error()))
	}
	// As in many operators, the generation is recorded only on success.
	check(unstructured.SetNestedField(widget.Object, widget.GetGeneration(), "status", "observedGeneration"))
	check(setReady(widget, "True", "Resized", ""))
	return r.Status().Update(ctx, widget)
}

func (r reconciler) mayCleanUp(ctx context.Context, widget *unstructured.Unstructured) error {
	if protected, _, _ := unstructured.NestedBool(widget.Object, "spec", "protected"); protected {
		return errors.New("deletion protection is enabled")
	}
	name, needed, _ := unstructured.NestedString(widget.Object, "spec", "secretRef", "name")
	if !needed {
		return nil
	}
	time.Sleep(2 * time.Second) // A call to the outside takes a while.
	return r.uncached.Get(ctx, client.ObjectKey{Namespace: widget.GetNamespace(), Name: name}, &corev1.Secret{})
}

func (r reconciler) report(ctx context.Context, widget *unstructured.Unstructured, status, reason, message string) error {
	check(setReady(widget, status, reason, message))
	return r.Status().Update(ctx, widget)
}

func setReady(widget *unstructured.Unstructured, status, reason, message string) error {
	conditions, _, _ := unstructured.NestedSlice(widget.Object, "status", "conditions")
	if len(conditions) > 0 && conditions[0].(map[string]any)["reason"] == reason {
		return nil
	}
	return unstructured.SetNestedSlice(widget.Object, []any{map[string]any{
		"type":               "Ready",
		"status":             status,
		"reason":             reason,
		"message":            message,
		"lastTransitionTime": metav1.Now().UTC().Format(time.RFC3339),
	}}, "status", "conditions")
}
