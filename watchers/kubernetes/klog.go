package kubernetes

import (
	"context"
	"log/slog"

	"k8s.io/klog/v2"
)

// maxVerbosity stays far below the levels at which client-go logs request bodies.
const maxVerbosity = 2

// What client-go logs without a context would go to standard error. klog may be set only before its first use.
func init() {
	klog.SetLoggerWithOptions(libraryLogger(slog.New(slog.DiscardHandler)), klog.ContextualLogger(true))
}

// libraryLogger returns a logger for client-go that writes to log at debug level.
func libraryLogger(log *slog.Logger) klog.Logger { return klog.New(debugSink{log}) }

type debugSink struct{ log *slog.Logger }

func (debugSink) Init(klog.RuntimeInfo) {}

func (s debugSink) Enabled(level int) bool {
	return level <= maxVerbosity && s.log.Enabled(context.Background(), slog.LevelDebug)
}

func (s debugSink) Info(_ int, msg string, pairs ...any) { s.log.Debug(msg, pairs...) }

func (s debugSink) Error(err error, msg string, pairs ...any) {
	s.log.With("error", err).Debug(msg, pairs...)
}

func (s debugSink) WithValues(pairs ...any) klog.LogSink { return debugSink{s.log.With(pairs...)} }

func (s debugSink) WithName(string) klog.LogSink { return s }
