package main

import (
	"context"
	"flag"
	"log"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"
	clientfeatures "k8s.io/client-go/features"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/prometheus/feature"
)

var (
	writeEvery = flag.Duration("write-every", 200*time.Millisecond, "the heartbeat's period; 0 for none")
	consistent = flag.Bool("consistent", true, "skip a sync while the cache lacks the last write")
)

var skips = metrics.NewCounterVec(&metrics.CounterOpts{
	Subsystem:      "heartbeat_controller",
	Name:           "stale_sync_skips_total",
	Help:           "Syncs skipped because a cache had not seen the controller's last write.",
	StabilityLevel: metrics.ALPHA,
}, []string{"group", "resource"})

// recordGates does what kube-controller-manager does. A cloud-controller-manager reports no gates.
func recordGates() {
	if *routes != "" {
		return
	}
	ctx := context.Background()
	atomic := clientfeatures.FeatureGates().Enabled(clientfeatures.AtomicFIFO)
	feature.RecordFeatureInfo(ctx, string(clientfeatures.AtomicFIFO), "BETA", atomic)
	feature.RecordFeatureInfo(ctx, "StaleControllerConsistencyHeartbeat", "BETA", *consistent)
}

// runWriter rewrites one ConfigMap, but only once its cache holds the write before.
func runWriter(ctx context.Context, client kubernetes.Interface, informer cache.SharedIndexInformer) {
	legacyregistry.MustRegister(skips)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	var written uint64
	// A period of 0 gives a nil channel, which never ticks.
	for now := range time.Tick(*writeEvery) {
		seen, _ := strconv.ParseUint(informer.GetStore().LastStoreSyncResourceVersion(), 10, 64)
		if *consistent && seen < written {
			skips.WithLabelValues("", "configmaps").Inc()
			continue
		}
		beat := corev1.ConfigMap("heartbeat-"+*name, "kube-public").
			WithData(map[string]string{"at": now.Format(time.RFC3339Nano)})
		stored, err := client.CoreV1().ConfigMaps("kube-public").
			Apply(ctx, beat, metav1.ApplyOptions{FieldManager: "heartbeat", Force: true})
		if err != nil {
			log.Print(err)
			continue
		}
		written = must(strconv.ParseUint(stored.ResourceVersion, 10, 64))
	}
}
