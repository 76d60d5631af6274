package bot

// Cursor is how far a wait has come.
type Cursor struct{}
