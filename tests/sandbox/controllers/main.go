// Command controllers runs real client-go informers and controllers, and serves their metrics.
// The sandbox needs it because its kube-controller-manager predates the informer metrics.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"os"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/component-base/metrics/legacyregistry"

	_ "k8s.io/component-base/metrics/prometheus/clientgo/fifo"
	_ "k8s.io/component-base/metrics/prometheus/clientgo/leaderelection"
	_ "k8s.io/component-base/metrics/prometheus/version"
	_ "k8s.io/component-base/metrics/prometheus/workqueue"
)

var (
	kubeconfig  = flag.String("kubeconfig", "", "credentials, and the server that takes the writes")
	watchServer = flag.String("watch-server", "", "server for the informers, so that a relay can stall them alone")
	listen      = flag.String("listen", "", "address that serves /metrics")
	name        = flag.String("name", "sandbox", "value of the informers' name label")
	lease       = flag.String("lease", "", "run only while holding this Lease in kube-system")
	routes      = flag.String("routes", "", "run the route controller instead: periodic or watch")
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	flag.Parse()
	direct := must(clientcmd.BuildConfigFromFlags("", *kubeconfig))
	direct.QPS = -1
	watching := rest.CopyConfig(direct)
	if *watchServer != "" {
		watching.Host = *watchServer
	}
	client := kubernetes.NewForConfigOrDie(direct)

	run := func(ctx context.Context) {
		if *routes != "" {
			runRoutes(ctx, client, watching)
			return
		}
		runWriter(ctx, client, startInformers(ctx, watching))
	}
	if *lease == "" {
		go run(context.Background())
	} else {
		go runElected(client, run)
	}
	recordGates()
	http.Handle("/metrics", legacyregistry.Handler())
	log.Fatal(http.ListenAndServe(*listen, nil))
}

func runElected(client kubernetes.Interface, run func(context.Context)) {
	lock := must(resourcelock.New(resourcelock.LeasesResourceLock, "kube-system", *lease,
		client.CoreV1(), client.CoordinationV1(), resourcelock.ResourceLockConfig{Identity: *listen}))
	leaderelection.RunOrDie(context.Background(), leaderelection.LeaderElectionConfig{
		Name:          *lease,
		Lock:          lock,
		LeaseDuration: 60 * time.Second,
		RenewDeadline: 45 * time.Second,
		RetryPeriod:   2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: run,
			OnStoppedLeading: func() { os.Exit(1) },
		},
	})
}
