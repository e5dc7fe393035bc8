package manifest

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

func FuzzListTar(f *testing.F) {
	for _, form := range []tar.Format{tar.FormatPAX, tar.FormatGNU} {
		var packed bytes.Buffer
		writer := tar.NewWriter(&packed)
		err := writer.WriteHeader(&tar.Header{Name: strings.Repeat("a", 120) + ".txt", Size: 2, Format: form})
		if _, writeErr := writer.Write([]byte("hi")); errors.Join(err, writeErr, writer.Close()) != nil {
			f.Fatal(err, writeErr)
		}
		f.Add(packed.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		members, _ := listTar(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
		samples, _ := groupAdjacent(members, []string{"clean", "emb.npy"})
		for _, s := range samples {
			for _, m := range s.members {
				if m.plain && (m.size < 0 || m.offset+m.size > int64(len(data))) {
					t.Errorf("%+v lies outside its %d bytes", m, len(data))
				}
			}
		}
	})
}
