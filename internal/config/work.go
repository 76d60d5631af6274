package config

import "errors"

// HasWork returns an error unless there is a cluster to watch, or there can be agents to hear from.
func (c *Config) HasWork() error {
	if len(c.Clusters) == 0 && c.NATS.URL == "" {
		return errors.New("there is no cluster to watch: set KUBECONFIG or NOMAD_ADDR, or list clusters in a file and pass it with --config")
	}
	return nil
}
