package runner

import (
	"regexp"
	"slices"
)

// credential matches a variable of speechfeed's or of a cloud's, one that is named like a secret, and a URL with a login.
var credential = regexp.MustCompile(`(?i)^(SPEECHFEED|AWS|AZURE|GOOGLE|MINIO|NATS|ETCD|ETCDCTL|IDENTITY|MSI)_` +
	`|^([^=]*_)?(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|KEY)[_=]` +
	`|://[^/\s]*@`)

// fixedVariables keep a child to one core, and the order of its sets the same as every other child's.
var fixedVariables = []string{
	"OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "MKL_NUM_THREADS=1", "VECLIB_MAXIMUM_THREADS=1", "NUMEXPR_NUM_THREADS=1",
	"NUMBA_NUM_THREADS=1", "RAYON_NUM_THREADS=1", "TOKENIZERS_PARALLELISM=false", "PYTHONHASHSEED=0", "PYTHONUTF8=1",
	// By default glibc gives each large array back to the kernel, and faulting it in again costs more than most effects do.
	"MALLOC_MMAP_THRESHOLD_=33554432", "MALLOC_TRIM_THRESHOLD_=134217728",
}

// childEnvironment returns a child's variables. Of two with one name, the later counts.
func childEnvironment(own []string) []string {
	return append(slices.DeleteFunc(slices.Clone(own), credential.MatchString), fixedVariables...)
}
