package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/daemon/terminal"
	"github.com/speechfeed/speechfeed/internal/index"
	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

func cacheCommand() *cobra.Command {
	var given string
	withCache := func(use func(out io.Writer, folder string, cache *index.Cache) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, _ []string) error {
			folder, err := cachedir.Resolve(given)
			if err != nil {
				return err
			}
			cache, err := index.ReadCache(folder)
			if err != nil {
				return err
			}
			return use(cmd.OutOrStdout(), folder, cache)
		}
	}
	show := &cobra.Command{Use: "cache", Short: "Show what the cache holds, or prune it", Args: cobra.NoArgs, RunE: withCache(showCache)}
	show.PersistentFlags().StringVar(&given, "cache", "", "the cache's folder (default $SPEECHFEED_CACHE, else the user's cache folder)")

	var keepDays int
	prune := &cobra.Command{
		Use:   "prune",
		Short: "Remove what no job has used for some days, and nothing that a running job uses",
		Args:  cobra.NoArgs,
		RunE: withCache(func(out io.Writer, folder string, cache *index.Cache) error {
			if keepDays < 0 {
				return errors.New("--keep-days must not be negative")
			}
			freed, err := cache.Prune(time.Now().AddDate(0, 0, -keepDays))
			fmt.Fprintf(out, "removed %s\n", sizeText(freed))
			if all, inUse := showTotal(out, folder, cache); all > inUse && keepDays > 0 {
				fmt.Fprintln(out, "--keep-days 0 removes all that is not in use")
			}
			return err
		}),
	}
	prune.Flags().IntVar(&keepDays, "keep-days", 30, "keep what was used in the last `N` days")
	show.AddCommand(prune)
	return show
}

func showCache(out io.Writer, folder string, cache *index.Cache) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(cache.Catalogs) > 0 {
		fmt.Fprintln(table, "last used\tindex\tunpacked\tdata")
	}
	for _, c := range cache.Catalogs {
		used := humanize.Time(c.Used)
		if c.InUse {
			used = "in use"
		}
		data := terminal.Line(pathname.Redact(strings.Join(c.Manifests, " ")))
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", used, sizeText(c.Bytes), sizeText(c.UnpackedBytes), data)
	}
	err := table.Flush()
	showTotal(out, folder, cache)
	return err
}

func showTotal(out io.Writer, folder string, cache *index.Cache) (all, inUse int64) {
	all, inUse = cache.Bytes()
	fmt.Fprintf(out, "%s holds %s, of which running jobs use %s\n", terminal.Line(folder), sizeText(all), sizeText(inUse))
	return all, inUse
}

func sizeText(bytes int64) string { return humanize.Bytes(uint64(bytes)) }
