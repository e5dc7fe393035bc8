// Package manifest reads the lists and folders that describe a corpus.
//
// [Read] goes through one entry of a job's data. It reaches files through an
// [Indexer], and hands that the rows in order. So nothing here knows of the
// cache, of locks, or of when a catalog is stale: package index does.
//
// Lengths come from the files' headers. A line that cannot be understood fails
// the index and is named; a file that cannot be read is left out and listed.
//
// Each format is one format_*.go file, whose reader walks its manifest in order
// and queues the slow work on each row (scan.go). Most formats have rows with
// named fields, and these all go the same way:
//
//  1. roles.go tells from a name what a field may mean, and columns.go chooses one field for each role.
//  2. audio_root.go finds the folder that the rows' relative paths start at.
//  3. sources.go reads the header of the row's file, or recalls it.
//  4. times.go turns the row's times into a part of that file, which part.go checks and cuts.
//  5. named_rows.go, which drives the last two steps, adds the texts and emits the row.
//  6. clips.go compares the rows with each other, where their times can be read in two ways.
//
// Whatever its format, a row then gets the columns that the job keeps, from what its reader has put
// in the task's [offer]. kept.go finds each one's value, and the kept_*.go files give it its type.
//
// To add a format, give its options a struct in package format, and list its reader in formats.go.
package manifest

import (
	"context"
	"io"

	"github.com/speechfeed/speechfeed/internal/base/bug"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// The columns that several formats give.
const (
	audioColumn    = "audio"
	featuresColumn = "features"
	textColumn     = "text"
	speakerColumn  = "speaker"
	phonesColumn   = "phones"
)

// Entry is one of a job's data entries, as it is read. Only Name changes, and only until [Read] returns.
type Entry struct {
	Data job.Data
	// Root is where relative paths start.
	Root string
	// Channel is the job's, which decides whose words count in a recording with a speaker on each channel.
	Channel job.Channel
	// Number is the entry's place among the job's, which its rows carry as their origin.
	Number catalog.EntryID
	// Name is what messages call it. It starts as its absolute path, and a reader may narrow it to the file that lists the rows.
	Name string
}

// An Indexer is what readers need of whoever builds the catalog. All but Take are called from many goroutines.
type Indexer interface {
	// Open opens one of the many files that rows name, and OpenWhole one that many rows depend on, such as a manifest or a shard.
	Open(ctx context.Context, path string) (storage.File, error)
	OpenWhole(ctx context.Context, path string) (storage.File, error)
	Stat(ctx context.Context, path string) (storage.Info, error)
	List(ctx context.Context, folder string) ([]storage.Entry, error)
	// Remember returns what read finds in an open file, or what it found earlier if the
	// file is unchanged. question tells apart the reads of one file. Failures are not kept.
	Remember(file storage.File, path, question string, read func() (Finding, error)) (answer []byte, err error)
	// Flush says that now is a good time to store what has been remembered.
	Flush()
	// Unpack returns the path of a plain copy of one piece of a compressed file. It calls content only if it has none.
	Unpack(path string, info storage.Info, piece Piece, content func() (io.Reader, error)) (plainPath string, err error)
	// Note tells the user of something that a reader passed over or did for them.
	Note(note string)
	// Take is given the next rows in the manifest's order, as a function that waits until they are made.
	// The indexer calls each such function once, in that order, and is done with its rows before it calls the next. Take may block, to hold the reader back.
	Take(wait func() *Rows)
}

// A Finding is an answer about a file, with what it rests on beside the file.
type Finding struct {
	Answer []byte
	// ByFFmpeg ties the answer to this version of ffmpeg, and an answer that is Doubtful is not kept at all.
	ByFFmpeg, Doubtful bool
}

// A Piece is one column of one row group of a Parquet file. An archive is a single piece.
type Piece struct{ Group, Column int }

// Rows are neighbours in a manifest.
type Rows struct {
	Results []Result
	// PassedOver has the reason of each row that is no part of the data, though the manifest lists it.
	PassedOver []string
	// Err fails the index, after the results.
	Err error
	// Listing is the file whose lines the rows are numbered by.
	Listing string
	// UniqueKeys says that the format forbids a key to repeat.
	UniqueKeys bool
	// Share is how much of the entry came before these rows, from 0 to 1, where that is known.
	Share float64
}

// A Result is a row, or with Err the key and line of one that could not be made. See [probe.LeavesOut].
type Result struct {
	Row catalog.Row
	Err error
	// EndsEarly says that the file ends before its row says.
	EndsEarly bool

	claim clipClaim
}

// Read lists an entry's utterances. It returns when the indexer has been given all of them, though the last may still be
// in the making. Even after an error, wait returns once the indexer is no longer in use, and reports whether all rows were made.
func Read(ctx context.Context, entry *Entry, indexer Indexer) (wait func() (complete bool), err error) {
	s := &scan{ctx: ctx, indexer: indexer, taskQueue: new(taskQueue), entry: entry, root: entry.Root, path: entry.Name, listing: entry.Name, clips: new(clipCheck)}
	s.kept, s.trust, s.arrays, s.segmentFiles = keptColumnsOf(&entry.Data), entry.Data.Trust, newArrayFiles(s), newSegmentFiles()
	func() {
		defer bug.ToError(&err)
		err = s.run(entry.Data)
	}()
	return func() bool {
		s.running.Wait()
		s.arrays.closeAbove(0)
		return err == nil && !s.failed.Load()
	}, err
}
