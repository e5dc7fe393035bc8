// Package bug keeps a panic in one job's work from ending a daemon that serves many.
package bug

import "fmt"

// ToError is deferred at the top of a goroutine's work on users' data, and puts a panic into its error.
func ToError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("a bug in speechfeed, please report it: %v", cause)
	}
}
