package main

import "fmt"

// twiddleGroup is how many columns share a coarse twiddle. Package dsp lays its tables out for it.
const twiddleGroup = 16

// convolveKernels run one long transform as short ones down the columns and along the rows of a matrix.
func convolveKernels() []description {
	all := []description{
		{"copyApart", "copies n vectors that lie so many floats apart, times scale. It prefetches what follows each.", copyApart},
		{"stripsToRows", "puts one row of a matrix, times its twiddles, into each lane of z. The matrix is strips of\n" +
			"complex vectors. A twiddle is the product of a coarse one for each 16 columns, and one of 16 fine ones.", stripsToRows},
		{"rowsToStrips", "multiplies z by the same twiddles, and puts it back where stripsToRows took it from.", rowsToStrips},
		{"swappedProducts", "multiplies n complex vectors by those of factors, and swaps their real and imaginary parts.", swappedProducts},
	}
	for _, radix := range []int{2, 4} {
		all = append(all, description{fmt.Sprint("join", radix), fmt.Sprintf("is pass%d for a transform that decimates in time.", radix),
			func(k *kernel) { join(k, radix) }})
	}
	return all
}

func copyApart(k *kernel) {
	dst, src := k.floats("dst"), k.floats("src")
	dstStride, srcStride := dst.steps(k.count("dstStride")), src.steps(k.count("srcStride"))
	n, scale := k.count("n"), k.scalar("scale")
	k.repeat(n, func() {
		k.prefetch(src.at, floatsInLine)
		k.prefetch(dst.at, floatsInLine)
		dst.store(0, src.load(0).mul(scale))
		dst.skip(dstStride)
		src.skip(srcStride)
	})
}

// eachTile walks the columns of a row, four at a time where there are lanes to transpose.
// It gives move the place of their real parts in the matrix, and their twiddles.
func eachTile(k *kernel, move func(z, tile pointer, rowStride distance, twiddle func(column int) complexVec)) {
	z, strips, coarse, fine := k.vectors("z"), k.floats("strips"), k.vectors("coarse"), k.vectors("fine")
	stripStride, groups := strips.steps(k.count("stripStride")), k.count("groups")
	rowStride, columns := strips.steps(k.fixedInt(2*k.lanes())), min(4, k.lanes())
	k.repeat(groups, func() {
		within := fine.clone()
		k.repeat(k.fixedInt(twiddleGroup/k.lanes()), func() {
			tile := strips.clone()
			strips.skip(stripStride)
			for line := 0; line < 2*k.lanes()*k.lanes(); line += floatsInLine {
				k.prefetch(strips.at, line)
			}
			k.repeat(k.fixedInt(k.lanes()/columns), func() {
				move(z, tile, rowStride, func(column int) complexVec { return coarse.loadComplex(0).mul(within.loadComplex(column)) })
				z.advance(2 * columns)
				within.advance(2 * columns)
				tile.advance(columns)
			})
		})
		coarse.advance(2)
	})
}

func stripsToRows(k *kernel) {
	eachTile(k, func(z, tile pointer, rowStride distance, twiddle func(int) complexVec) {
		if k.lanes() == 1 {
			z.storeComplex(0, tile.loadComplex(0).mul(twiddle(0)))
			return
		}
		re := loadColumns(tile, rowStride)
		tile.advance(k.lanes())
		im := loadColumns(tile, rowStride)
		tile.advance(-k.lanes())
		for i := range 4 {
			z.storeComplex(i, complexVec{re.part(i), im.part(i)}.mul(twiddle(i)))
		}
	})
}

func rowsToStrips(k *kernel) {
	eachTile(k, func(z, tile pointer, rowStride distance, twiddle func(int) complexVec) {
		if k.lanes() == 1 {
			tile.storeComplex(0, twiddle(0).mul(z.loadComplex(0)))
			return
		}
		var re, im [4]value
		for i := range 4 {
			product := twiddle(i).mul(z.loadComplex(i))
			re[i], im[i] = product.re.value(0), product.im.value(0)
		}
		k.storeColumns(tile.at, rowStride, re)
		tile.advance(k.lanes())
		k.storeColumns(tile.at, rowStride, im)
		tile.advance(-k.lanes())
	})
}

func swappedProducts(k *kernel) {
	z, factors := k.vectors("z"), k.vectors("factors")
	k.repeat(k.count("n"), func() {
		product := z.loadComplex(0).mul(factors.loadComplex(0))
		z.storeComplex(0, complexVec{product.im, product.re})
		z.advance(2)
		factors.advance(2)
	})
}

func join(k *kernel, radix int) {
	declarePass(k).eachButterfly(radix, func(legs []pointer, twiddled func(int, complexVec) complexVec) {
		butterfly(radix, func(i int) complexVec { return twiddled(i, legs[i].loadComplex(0)) },
			func(i int, y complexVec) { legs[i].storeComplex(0, y) })
	})
}
