// Package recent tells repeats from news, in bounded memory.
package recent

// capacity is how many keys a Set remembers at least, and half of what it does at most.
const capacity = 8192

// Set holds the keys that were added lately. The zero Set is empty. It is not safe for concurrent use.
type Set[K comparable] struct {
	newer, older map[K]bool
}

// Has reports whether key was added lately.
func (s *Set[K]) Has(key K) bool { return s.newer[key] || s.older[key] }

// Add remembers key, and may forget the oldest.
func (s *Set[K]) Add(key K) {
	if s.newer == nil || len(s.newer) == capacity {
		s.newer, s.older = map[K]bool{}, s.newer
	}
	s.newer[key] = true
}
