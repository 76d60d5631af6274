package config

import "time"

// The defaults that the bus also applies to a Config that was built in code.
const (
	DefaultNATSListen = "127.0.0.1:4222"
	DefaultMaxAge     = Duration(90 * 24 * time.Hour)
	DefaultMaxBytes   = Bytes(1 << 30)
)
