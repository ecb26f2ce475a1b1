// Command manager is a controller-runtime operator with leader election, for the type Widget.
package main

import (
	"context"
	"flag"
	"log"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var (
	group     = flag.String("group", "", "API group of the Widgets")
	finalizer = flag.String("finalizer", "", "finalizer to put on them")
	namespace = flag.String("namespace", "", "namespace of the Lease")
	lease     = flag.String("lease", "", "name of the Lease")
	pod       = flag.String("pod", "", "stands in for the host name, which in a cluster is the Pod's")
	address   = flag.String("metrics-bind-address", "0", "where to serve metrics")
	store     = flag.String("store", "", "folder that holds a file for each Widget")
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
		Metrics:                             metrics.Options{BindAddress: *address},
	})
	check(err)
	widgets := reconciler{manager.GetClient(), manager.GetAPIReader()}
	check(ctrl.NewControllerManagedBy(manager).For(newWidget()).Complete(widgets))
	check(manager.Start(context.Background()))
}
