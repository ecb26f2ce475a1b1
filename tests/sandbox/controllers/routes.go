package main

import (
	"context"
	"errors"
	"flag"
	"net"
	"time"

	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/cloud-provider/controllers/route"
	"k8s.io/cloud-provider/fake"
	controllersmetrics "k8s.io/component-base/metrics/prometheus/controllers"
	"k8s.io/controller-manager/pkg/features"
)

var routePeriod = flag.Duration("route-period", 10*time.Second, "time between periodic route syncs")
var routeError = flag.String("route-error", "", "make the cloud fail every call with this error")

// runRoutes runs upstream's route controller against upstream's fake cloud.
func runRoutes(ctx context.Context, client kubernetes.Interface, watching *rest.Config) {
	gates := utilfeature.DefaultMutableFeatureGate
	check(features.SetupCurrentKubernetesSpecificFeatureGates(gates))
	check(gates.SetFromMap(map[string]bool{
		string(features.CloudControllerManagerWatchBasedRoutesReconciliation): *routes == "watch",
	}))
	_, podRange, err := net.ParseCIDR("127.88.0.0/16")
	check(err)
	factory := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(watching), 0)
	cloud := &fake.Cloud{RouteMap: map[string]*fake.Route{}}
	if *routeError != "" {
		cloud.Err = errors.New(*routeError)
	}
	controller := must(route.New(cloud, client, factory.Core().V1().Nodes(), "sandbox", []*net.IPNet{podRange}))
	factory.Start(ctx.Done())
	controller.Run(ctx, *routePeriod, controllersmetrics.NewControllerManagerMetrics("cloud-controller-manager"))
}
