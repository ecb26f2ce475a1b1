package main

import (
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// A brake holds a goroutine between PUT and DELETE on /brakes/NAME.
type brake struct{ applied atomic.Bool }

func newBrake(name string) *brake {
	b := &brake{}
	http.HandleFunc("/brakes/"+name, func(_ http.ResponseWriter, request *http.Request) {
		b.applied.Store(request.Method == http.MethodPut)
	})
	return b
}

func (b *brake) wait() {
	for b.applied.Load() {
		time.Sleep(10 * time.Millisecond)
	}
}

// queueChanges feeds a real workqueue, which backs up while its brake is applied.
func queueChanges(informer cache.SharedIndexInformer) {
	worker := newBrake("worker")
	queue := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[string]{Name: "serviceaccount"})
	must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { queue.Add(must(cache.MetaNamespaceKeyFunc(object))) },
	}))
	go func() {
		for {
			key, _ := queue.Get()
			worker.wait()
			queue.Done(key)
		}
	}()
}
