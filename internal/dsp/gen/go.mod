module github.com/speechfeed/speechfeed/internal/dsp/gen

go 1.27
