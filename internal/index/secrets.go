package index

import (
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// concealURLs takes passwords and signatures out of what a batch delivers of a
// row: its key and its texts. The transcript stays as it is, and so does an
// ordinary link, such as that of the video which the audio came from.
func concealURLs(row *catalog.Row) {
	row.Key = concealed(row.Key, row)
	for i := range row.Cells {
		cell := &row.Cells[i]
		if cell.Kind == catalog.Text && cell.Name != job.TextValue {
			cell.Text = concealed(cell.Text, row)
		}
		if cell.Unfit != "" {
			cell.Unfit = shown(cell.Unfit)
		}
	}
}

func concealed(text string, row *catalog.Row) string {
	if !strings.Contains(text, "://") {
		return text
	}
	// Any query of a URL that the row is read from may be what lets its reader in.
	for i := range row.Cells {
		for _, source := range append([]catalog.Source{row.Cells[i].Source}, row.Cells[i].Items...) {
			source.EachFile(func(file *catalog.Source) {
				if pathname.IsURL(file.Path) {
					text = strings.ReplaceAll(text, file.Path, pathname.PublicName(file.Path))
				}
			})
		}
	}
	// A kept list or object is JSON, whose strings may be URLs too.
	parts := strings.Split(text, `"`)
	for i, part := range parts {
		if pathname.HasSecret(part) {
			parts[i] = pathname.PublicName(part)
		}
	}
	return strings.Join(parts, `"`)
}
