package catalog

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/speechfeed/speechfeed/pkg/example"
)

type (
	// A Mix is made of sources as a catalog has them. Within it, one whose Channel is 0 gives all its channels, whatever the job takes.
	Mix = example.Mix[Source]
	// A Track is one of a [Mix].
	Track = example.Track[Source]
	// An Operation is one of a [Track].
	Operation = example.Operation[Source]
)

// Mixed returns the source that a mix makes. like gives its width, rate and encoding. It can be cut, and have a channel chosen, like a file.
// The tracks' files must have been probed, since a [Declared] one may not be what its manifest says.
func Mixed(mix Mix, like Extent) Source {
	var mixed Source
	for i := range mix.Tracks {
		if source := &mix.Tracks[i].Source; mixed.Path == "" {
			mixed.Path, mixed.Location = source.Path, source.Location
		}
	}
	eachSource(&mix, func(source *Source) { mixed.FFmpeg |= source.FFmpeg })
	mixed.Extent = Extent{Length: uint32(mix.Length), Width: like.Width, Rate: like.Rate, Encoding: like.Encoding}
	mixed.Start, mixed.Tracks = 0, unsafeString(appendMix(nil, &mix, appendStored))
	return mixed
}

// Channels counts those that a source gives within a mix.
func (e Extent) Channels() int {
	if e.Channel != 0 || e.Encoding != 0 {
		return 1
	}
	return int(e.Width)
}

// Mix returns what [Mixed] was given. The source is the part of it from Start on. Its strings are views of Tracks.
func (s *Source) Mix() (mix Mix) {
	packed := unpacker(s.Tracks)
	mix.Joining, mix.Length, mix.Fill = example.Joining(packed.number()), packed.number(), float32(packed.float())
	mix.Tracks = make([]Track, packed.number())
	for i := range mix.Tracks {
		t := &mix.Tracks[i]
		t.Source, t.Offset, t.Length = packed.source(), packed.number(), packed.number()
		t.Gain = example.Gain{SNR: packed.float(), HasSNR: packed.flag(), IsReference: packed.flag(), Muted: packed.flag()}
		t.Operations = make([]Operation, packed.number())
		for k := range t.Operations {
			o := &t.Operations[k]
			o.Kind, o.Length = example.OperationKind(packed.number()), packed.number()
			switch o.Kind {
			case example.Resample:
				o.From, o.To = packed.number(), packed.number()
			case example.Scale:
				o.Factor = packed.float()
			case example.Reverberate:
				o.Response, o.KeepsEnergy = packed.source(), packed.flag()
			}
		}
	}
	return mix
}

// appendMix writes a mix in the order in which [Source.Mix] reads it. A catalog's digest holds these bytes too, so they must not change.
func appendMix(out []byte, mix *Mix, appendSource func([]byte, *Source) []byte) []byte {
	out = appendFloat(appendNumbers(out, int(mix.Joining), mix.Length), float64(mix.Fill))
	out = appendNumbers(out, len(mix.Tracks))
	for i := range mix.Tracks {
		t := &mix.Tracks[i]
		out = appendFloat(appendNumbers(appendSource(out, &t.Source), t.Offset, t.Length), t.SNR)
		out = appendNumbers(out, numberOf(t.HasSNR), numberOf(t.IsReference), numberOf(t.Muted), len(t.Operations))
		for k := range t.Operations {
			o := &t.Operations[k]
			out = appendNumbers(out, int(o.Kind), o.Length)
			switch o.Kind {
			case example.Resample:
				out = appendNumbers(out, o.From, o.To)
			case example.Scale:
				out = appendFloat(out, o.Factor)
			case example.Reverberate:
				out = appendNumbers(appendSource(out, &o.Response), numberOf(o.KeepsEnergy))
			}
		}
	}
	return out
}

// eachSource visits the sources that a mix names itself, and not those within them.
func eachSource(mix *Mix, visit func(*Source)) {
	for i := range mix.Tracks {
		track := &mix.Tracks[i]
		visit(&track.Source)
		for k := range track.Operations {
			if operation := &track.Operations[k]; operation.Kind == example.Reverberate {
				visit(&operation.Response)
			}
		}
	}
}

// EachFile visits the source itself or, if it is a mix, each source within it that lies in a file.
func (s *Source) EachFile(visit func(*Source)) {
	if s.Tracks == "" {
		visit(s)
		return
	}
	mix := s.Mix()
	eachSource(&mix, func(source *Source) { source.EachFile(visit) })
}

func appendNumbers(out []byte, numbers ...int) []byte {
	for _, number := range numbers {
		out = binary.AppendUvarint(out, uint64(number))
	}
	return out
}

func appendFloat(out []byte, number float64) []byte {
	return binary.AppendUvarint(out, math.Float64bits(number))
}

func numberOf(flag bool) int {
	if flag {
		return 1
	}
	return 0
}

// unsafeString returns bytes that nothing will change again as a string.
func unsafeString(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }
