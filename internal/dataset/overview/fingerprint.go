package overview

import (
	"cmp"
	"fmt"
)

// A Fingerprint tells apart two indexes that have the same digest, but would give other audio. The digest covers keys,
// texts and lengths, so that a checkpoint survives a move of the data. A running loader must notice more than that.
//
// A feed keeps the fingerprint that it began with, and shows it to each leader. The zero value admits any data.
type Fingerprint struct {
	// Files is a hash of all that a worker compares in the files, except the times of local ones, in which copies differ.
	Files string `json:"files"`
	// Written is the latest of those times, and Checked is when the files were looked at. Both are Unix nanoseconds.
	Written int64 `json:"written,string"`
	Checked int64 `json:"checked,string"`
	// FFmpeg is the version that measured some of the audio, or "" if none needed it.
	FFmpeg string `json:"ffmpeg,omitempty"`
	// Python is the fingerprint of the one that runs the job's stages. It is "" if there are none, and outside a pool.
	Python string `json:"python,omitempty"`
}

// Admit returns an error unless a feed that began with f may go on with the data that was found.
func (f Fingerprint) Admit(found Fingerprint) error {
	const changed = "the data changed while it was being read (%s): put the old audio back, or make a new loader and load the last checkpoint"
	switch {
	case f == Fingerprint{}:
		return nil
	case found.FFmpeg != f.FFmpeg:
		return fmt.Errorf("the audio was indexed with ffmpeg %.64s, and now with %.64s: give the coordinators the old version, "+
			"or make a new loader and load the last checkpoint", cmp.Or(f.FFmpeg, "none"), cmp.Or(found.FFmpeg, "none"))
	case found.Python != f.Python && found.Python != "" && f.Python != "":
		return fmt.Errorf("the job's stages ran in Python %.64s, but the pool now has %.64s: give it the old version and packages, "+
			"or make a new loader and load the last checkpoint", f.Python, found.Python)
	case found.Files != f.Files:
		return fmt.Errorf(changed, "a file holds other bytes")
	case found.Written > max(f.Written, f.Checked):
		return fmt.Errorf(changed, "a file was written after the job was opened")
	}
	return nil
}
