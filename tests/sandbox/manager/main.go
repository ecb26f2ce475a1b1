// Command manager is a controller-runtime operator with leader election, for the type Widget.
// A Widget with spec.protected cannot be cleaned up, and one that is paused is left alone.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var (
	group     = flag.String("group", "", "API group of the Widgets")
	finalizer = flag.String("finalizer", "", "finalizer to put on them")
	namespace = flag.String("namespace", "", "namespace of the Lease")
	lease     = flag.String("lease", "", "name of the Lease")
	pod       = flag.String("pod", "", "stands in for the host name, which in a cluster is the Pod's")
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func newWidget() *unstructured.Unstructured {
	widget := &unstructured.Unstructured{}
	widget.SetGroupVersionKind(schema.GroupVersionKind{Group: *group, Version: "v1", Kind: "Widget"})
	return widget
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	widget := newWidget()
	if err := r.Get(ctx, request.NamespacedName, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if widget.GetDeletionTimestamp() == nil {
		if controllerutil.AddFinalizer(widget, *finalizer) {
			return ctrl.Result{}, r.Update(ctx, widget)
		}
		return ctrl.Result{}, nil
	}
	if _, paused := widget.GetAnnotations()["cluster.x-k8s.io/paused"]; paused {
		return ctrl.Result{}, nil
	}
	if protected, _, _ := unstructured.NestedBool(widget.Object, "spec", "protected"); protected {
		return ctrl.Result{}, r.fail(ctx, widget, errors.New("deletion protection is enabled"))
	}
	controllerutil.RemoveFinalizer(widget, *finalizer)
	return ctrl.Result{}, r.Update(ctx, widget)
}

func (r reconciler) fail(ctx context.Context, widget *unstructured.Unstructured, cause error) error {
	if _, reported := widget.Object["status"]; reported {
		return cause
	}
	widget.Object["status"] = map[string]any{"conditions": []any{map[string]any{
		"type":               "Ready",
		"status":             "False",
		"message":            cause.Error(),
		"lastTransitionTime": metav1.Now().UTC().Format(time.RFC3339),
	}}}
	return errors.Join(cause, r.Status().Update(ctx, widget))
}

func main() {
	flag.Parse()
	ctrl.SetLogger(zap.New())
	config := ctrl.GetConfigOrDie()
	identity := resourcelock.ResourceLockConfig{Identity: *pod + "_" + string(uuid.NewUUID())}
	lock, err := resourcelock.NewFromKubeconfig(
		resourcelock.LeasesResourceLock, *namespace, *lease, identity, config, 10*time.Second)
	check(err)
	manager, err := ctrl.NewManager(config, ctrl.Options{
		LeaderElection:                      true,
		LeaderElectionID:                    *lease,
		LeaderElectionResourceLockInterface: lock,
		Metrics:                             metrics.Options{BindAddress: "0"},
	})
	check(err)
	check(ctrl.NewControllerManagedBy(manager).For(newWidget()).Complete(reconciler{manager.GetClient()}))
	check(manager.Start(context.Background()))
}
