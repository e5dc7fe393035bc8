package hdf5

import "testing"

// counter is a file in which each byte is its offset modulo 251.
type counter struct{ reads int }

func (c *counter) ReadAt(p []byte, offset int64) (int, error) {
	c.reads++
	for i := range p {
		p[i] = byte((offset + int64(i)) % 251)
	}
	return len(p), nil
}

func TestPagesStayBoundedAndKeepWhatIsUsed(t *testing.T) {
	const count = 3 * generationPages
	src := new(counter)
	p := pages{src: src, size: count * pageSize}
	for i := uint64(1); i < count; i++ {
		for _, address := range []uint64{0, i*pageSize - 1} { // The second spans two pages.
			got, err := p.read(address, 2)
			if err != nil || len(got) != 2 || got[0] != byte(address%251) || got[1] != byte((address+1)%251) {
				t.Fatalf("read(%d) = %v, %v", address, got, err)
			}
		}
	}
	if held := len(p.young) + len(p.old); held > 2*generationPages {
		t.Errorf("the cache holds %d pages", held)
	}
	if src.reads != count {
		t.Errorf("%d pages took %d reads", count, src.reads)
	}
}
