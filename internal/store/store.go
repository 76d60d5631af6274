// Package store says where the records that trackers write and the hub reads are kept.
package store

import (
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/rollout"
)

const workloads = "workloads"

// Records holds one cluster's records, each under its workload's Digest.
func Records(b *bus.Bus, cluster string) bus.Bucket[record.Record] {
	return bus.NewBucket[record.Record](b, bus.Key(workloads, cluster))
}

// AllRecords holds every cluster's records, each under RecordKey.
func AllRecords(b *bus.Bus) bus.Bucket[record.Record] {
	return bus.NewBucket[record.Record](b, workloads)
}

// RecordKey is a workload's key in AllRecords.
func RecordKey(w rollout.Workload) string { return bus.Key(w.Cluster, w.Digest()) }

// Clusters holds each cluster that has been watched, under bus.Key of its name.
func Clusters(b *bus.Bus) bus.Bucket[record.Cluster] {
	return bus.NewBucket[record.Cluster](b, "clusters")
}

// News is the feed that delivery follows.
func News(b *bus.Bus) bus.Log[record.News] { return bus.News[record.News](b) }
