package recipe
import "github.com/speechfeed/speechfeed/internal/job"
func (w *wenet) addLabels(j *job.Job) error { return nil }
