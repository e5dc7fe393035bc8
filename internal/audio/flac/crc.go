package flac

const (
	crc8Polynomial  = 0x07
	crc16Polynomial = 0x8005
)

// crc8 returns zero for a header that ends in its right checksum.
func crc8(b []byte) (crc byte) {
	for _, c := range b {
		crc = crc8Table[crc^c]
	}
	return crc
}

// crc16Go continues a checksum. It ends as zero for a frame that is intact.
func crc16Go(crc uint16, b []byte) uint16 {
	t := &crc16Tables
	for ; len(b) >= 8; b = b[8:] {
		crc = t[5][b[2]] ^ t[4][b[3]] ^ t[3][b[4]] ^ t[2][b[5]] ^ t[1][b[6]] ^ t[0][b[7]] ^
			t[7][b[0]^byte(crc>>8)] ^ t[6][b[1]^byte(crc)]
	}
	for _, c := range b {
		crc = crc<<8 ^ t[0][c^byte(crc>>8)]
	}
	return crc
}

// timesX multiplies v by x^n, modulo the polynomial of CRC-16.
func timesX(v uint16, n int) uint16 {
	for range n {
		v = v<<1 ^ crc16Polynomial*(v>>15)
	}
	return v
}

// crc16Tables[n][b] is the checksum of byte b and n zero bytes.
var crc16Tables = func() (t [8][256]uint16) {
	for b := range 256 {
		v := uint16(b) << 8
		for n := range t {
			v = timesX(v, 8)
			t[n][b] = v
		}
	}
	return t
}()

var crc8Table = func() (t [256]byte) {
	for b := range t {
		v := byte(b)
		for range 8 {
			v = v<<1 ^ crc8Polynomial*(v>>7)
		}
		t[b] = v
	}
	return t
}()
