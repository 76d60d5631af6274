// Package seeded gives the property tests that import it a fixed seed, so that a
// run can be repeated. The flag -rapid.seed chooses another.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // It defines the flag.
)

func init() {
	if err := flag.Set("rapid.seed", "20270104"); err != nil {
		panic(err)
	}
}
