// Package example holds what the readers of data and the stages must agree on about time.
//
// An example is one row of typed columns. Its audios, its arrays that have a rate and its
// [Segments] lie on one timeline, which starts at 0 for all of them. A stage that moves time
// describes that as a [TimeMap], and the map is applied to everything on the timeline.
//
// An audio cell need not be one file. A [Mix] makes it of tracks, each a source with an offset, a gain
// and operations. That is how a recording in several files, a change of speed and a mixture are all described.
package example
