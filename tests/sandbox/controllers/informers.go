package main

import (
	"context"
	"flag"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

var (
	custom   = flag.String("custom", "", "also watch this RESOURCE.VERSION.GROUP")
	selector = flag.String("custom-selector", "", "label selector for the -custom informer")
)

const builtIn = `
configmaps.v1. limitranges.v1. namespaces.v1. nodes.v1. persistentvolumeclaims.v1.
persistentvolumes.v1. pods.v1. podtemplates.v1. replicationcontrollers.v1. resourcequotas.v1.
secrets.v1. serviceaccounts.v1. services.v1. daemonsets.v1.apps deployments.v1.apps
replicasets.v1.apps statefulsets.v1.apps cronjobs.v1.batch jobs.v1.batch
leases.v1.coordination.k8s.io roles.v1.rbac.authorization.k8s.io storageclasses.v1.storage.k8s.io`

func parseResource(text string) schema.GroupVersionResource {
	parts := strings.SplitN(text, ".", 3)
	return schema.GroupVersionResource{Resource: parts[0], Version: parts[1], Group: parts[2]}
}

// startInformers returns the ConfigMap informer, which the writer checks its writes against.
func startInformers(ctx context.Context, config *rest.Config) cache.SharedIndexInformer {
	identity := must(cache.NewInformerName(*name))
	factory := informers.NewSharedInformerFactoryWithOptions(
		kubernetes.NewForConfigOrDie(config), 0, informers.WithInformerName(identity))
	for _, resource := range strings.Fields(builtIn) {
		must(factory.ForResource(parseResource(resource))).Informer()
	}

	// Index functions run while the queue is drained, so one that waits makes a slow consumer.
	consumer := newBrake("consumer")
	check(factory.Core().V1().Secrets().Informer().AddIndexers(cache.Indexers{
		"brake": func(any) ([]string, error) { consumer.wait(); return nil, nil },
	}))
	queueChanges(factory.Core().V1().ServiceAccounts().Informer())

	if *custom != "" {
		go customInformer(config, identity, parseResource(*custom)).RunWithContext(ctx)
	}
	factory.Start(ctx.Done())
	return factory.Core().V1().ConfigMaps().Informer()
}

func customInformer(
	config *rest.Config, identity *cache.InformerName, resource schema.GroupVersionResource,
) cache.SharedIndexInformer {
	client := dynamic.NewForConfigOrDie(config).Resource(resource)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = *selector
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = *selector
			return client.Watch(ctx, options)
		},
	}
	return cache.NewSharedIndexInformerWithOptions(source, &unstructured.Unstructured{},
		cache.SharedIndexInformerOptions{Identifier: identity.WithResource(resource)})
}
