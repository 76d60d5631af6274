package kubernetes

import (
	"context"
	"log/slog"
	"sync"

	"k8s.io/klog/v2"
)

// maxVerbosity stays far below the levels at which client-go logs request bodies.
const maxVerbosity = 2

var redirectKlog sync.Once

// libraryLogger returns a logger for client-go that writes to log at debug level.
// The first call also redirects what client-go logs without a context.
func libraryLogger(log *slog.Logger) klog.Logger {
	logger := klog.New(debugSink{log})
	redirectKlog.Do(func() { klog.SetLoggerWithOptions(logger, klog.ContextualLogger(true)) })
	return logger
}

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
