package storage

import (
	"crypto/sha1"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
)

// useProfile makes lab the profile, with this config file.
func useProfile(t *testing.T, config string) {
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_PROFILE", "lab")
	t.Setenv("AWS_CONFIG_FILE", folderOf(t, map[string][]byte{"config": []byte(config)})+"/config")
}

const profileKeys = "aws_access_key_id = PROFILE\naws_secret_access_key = secret\n"

// signedWith returns a request's access key and region.
func signedWith(r *http.Request) (key, region string) {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	parts := append(strings.Split(credential, "/"), "", "")
	return parts[0], parts[2]
}

func refuse(w http.ResponseWriter, status int, code, more string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code>%s</Error>", code, more)
}

// tellSigner answers with the key and the region that signed the request.
func tellSigner(w http.ResponseWriter, r *http.Request) {
	key, region := signedWith(r)
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(key+" "+region))
}

func requireSigner(t *testing.T, store *Store, want string) {
	t.Helper()
	if got, err := readAll(t, store, "s3://corpus/a"); err != nil || string(got) != want {
		t.Errorf("it is signed by %q, want %q: %v", got, want, err)
	}
}

// fakeS3 serves tellSigner. Every other service of AWS is at that address too.
func fakeS3(t *testing.T) *storagetest.Server {
	server := storagetest.Serve(t, http.HandlerFunc(tellSigner))
	storagetest.UseEndpoint(t, server.URL)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.URL)
	return server
}

// soon is so close that credentials which expire then are renewed at each use.
func soon() time.Time { return time.Now().Add(renewalMargin / 2).UTC() }

func TestABucketInAnotherRegionIsFoundOnce(t *testing.T) {
	for name, wrongRegion := range map[string]func(http.ResponseWriter){
		"a redirect": func(w http.ResponseWriter) {
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			refuse(w, http.StatusMovedPermanently, "PermanentRedirect", "")
		},
		"a wrong signature": func(w http.ResponseWriter) {
			refuse(w, http.StatusBadRequest, "AuthorizationHeaderMalformed", "<Region>eu-north-1</Region>")
		},
	} {
		server, store := fakeS3(t), Unrestricted()
		t.Setenv("AWS_REGION", "us-west-2")
		server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if _, region := signedWith(r); region != "eu-north-1" {
				wrongRegion(w)
				return
			}
			serve.ServeHTTP(w, r)
		})
		for range 3 {
			requireSigner(t, store, storagetest.AccessKey+" eu-north-1")
		}
		if got := server.Requests.Load(); got != 4 {
			t.Errorf("after %s, three reads took %d requests", name, got)
		}
	}
}

func TestWhereABucketLies(t *testing.T) {
	for _, tt := range []struct{ profile, bucket, want string }{
		{"", "corpus", "https://corpus.s3.us-east-1.amazonaws.com/"},
		{"region = eu-west-1", "my.corpus", "https://s3.eu-west-1.amazonaws.com/my.corpus/"},
		{"region = cn-north-1", "corpus", "https://corpus.s3.cn-north-1.amazonaws.com.cn/"},
		{"use_fips_endpoint = true\nuse_dualstack_endpoint = true", "corpus", "https://corpus.s3-fips.dualstack.us-east-1.amazonaws.com/"},
		{"s3 =\n  addressing_style = path", "corpus", "https://s3.us-east-1.amazonaws.com/corpus/"},
		{"endpoint_url = http://store.test:9000/", "corpus", "http://store.test:9000/corpus/"},
		{"endpoint_url = https://oss-cn-beijing.aliyuncs.com", "corpus", "https://corpus.oss-cn-beijing.aliyuncs.com/"},
		{"endpoint_url = http://all.test\nservices = own\n[services own]\ns3 =\n  endpoint_url = http://s3.test", "corpus", "http://s3.test/corpus/"},
		{"endpoint_url = http://store.test\nignore_configured_endpoint_urls = true", "corpus", "https://corpus.s3.us-east-1.amazonaws.com/"},
	} {
		storagetest.WithoutSettings(t)
		useProfile(t, "[profile lab]\n"+profileKeys+tt.profile)
		settings, err := loadS3Settings() // It sends nothing.
		if err != nil {
			t.Fatal(err)
		}
		if got := settings.bucketURL(tt.bucket, settings.region); got != tt.want {
			t.Errorf("%q gives %s, want %s", tt.profile, got, tt.want)
		}
	}
}

func TestAProfileGivesTheEndpointTheRegionAndTheAuthority(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(tellSigner))
	defer server.Close()
	bundle := folderOf(t, map[string][]byte{"ca": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}) + "/ca"
	storagetest.WithoutSettings(t)
	profile := fmt.Sprintf("[profile lab]\n%sregion = lab-1\nendpoint_url = %s\nca_bundle = %s\n", profileKeys, server.URL, bundle)
	useProfile(t, strings.ReplaceAll(profile, "\n", "\r\n"))
	requireSigner(t, Unrestricted(), "PROFILE lab-1")
	useProfile(t, "\ufeff"+profile)
	_, err := readAll(t, Unrestricted(), "s3://corpus/a")
	requireError(t, err, "byte order mark")
}

func TestAProfilesRoleIsAssumedAndRenewed(t *testing.T) {
	server, store := fakeS3(t), Unrestricted()
	useProfile(t, "[profile base]\n"+profileKeys+"[profile lab]\nrole_arn = arn:aws:iam::1:role/reader\nsource_profile = base\n")
	var logins atomic.Int64
	server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		if key, _ := signedWith(r); key != "PROFILE" || r.FormValue("RoleArn") != "arn:aws:iam::1:role/reader" {
			serve.ServeHTTP(w, r)
			return
		}
		login := logins.Add(1)
		fmt.Fprintf(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE%d</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"+
			"<SessionToken>t</SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>",
			login, soon().Add(time.Duration(login-1)*time.Hour).Format(time.RFC3339))
	})
	for _, want := range []string{"ROLE1", "ROLE2", "ROLE2"} {
		requireSigner(t, store, want+" us-east-1")
	}
}

func TestARoleWithoutALoginIsRefused(t *testing.T) {
	server := fakeS3(t)
	useProfile(t, "[profile lab]\nrole_arn = arn:aws:iam::1:role/reader\n")
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.URL)
	_, err := readAll(t, Unrestricted(), "s3://corpus/a")
	requireError(t, err, "no login to assume it with")
}

func TestAnSSOSessionIsRefreshed(t *testing.T) {
	server, store := fakeS3(t), Unrestricted()
	useProfile(t, "[profile lab]\nsso_session = work\nsso_account_id = 1\nsso_role_name = reader\n"+
		"[sso-session work]\nsso_region = us-east-1\nsso_start_url = https://start.test\n")
	t.Setenv("HOME", t.TempDir())
	_, err := readAll(t, Unrestricted(), "s3://corpus/a")
	requireError(t, err, "log in again")
	if errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing login passes for a missing file: %v", err)
	}

	t.Setenv("HOME", folderOf(t, map[string][]byte{fmt.Sprintf(".aws/sso/cache/%x.json", sha1.Sum([]byte("work"))): []byte(
		`{"accessToken": "stale", "expiresAt": "2020-01-01T00:00:00Z", "refreshToken": "r", "clientId": "c", "clientSecret": "s"}`)}))
	var logins atomic.Int64
	server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		switch {
		case r.URL.Path == "/token":
			fmt.Fprint(w, `{"accessToken": "fresh", "expiresIn": 3600, "refreshToken": "r"}`)
		case r.Header.Get("X-Amz-Sso_bearer_token") == "fresh":
			fmt.Fprintf(w, `{"roleCredentials": {"accessKeyId": "SSO%d", "secretAccessKey": "s", "sessionToken": "t", "expiration": %d}}`, logins.Add(1), soon().UnixMilli())
		default:
			serve.ServeHTTP(w, r)
		}
	})
	requireSigner(t, store, "SSO1 us-east-1")
	requireSigner(t, store, "SSO2 us-east-1")
}

func TestKeysThatAToolRewritesAreReadAgain(t *testing.T) {
	server, store := fakeS3(t), Unrestricted()
	useProfile(t, "[profile lab]\n"+profileKeys)
	requireSigner(t, store, "PROFILE us-east-1")
	server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		if key, _ := signedWith(r); key == "PROFILE" {
			refuse(w, http.StatusBadRequest, "ExpiredToken", "")
			return
		}
		serve.ServeHTTP(w, r)
	})
	_, err := readAll(t, store, "s3://corpus/a")
	requireError(t, err, "400 ExpiredToken")
	if err := os.WriteFile(os.Getenv("AWS_CONFIG_FILE"), []byte("[profile lab]\n"+strings.Replace(profileKeys, "PROFILE", "NEW", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	requireSigner(t, store, "NEW us-east-1")
}

func TestTheMachinesRoleIsUsedOnlyOnRequest(t *testing.T) {
	for _, variable := range []string{"AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI"} {
		fakeS3(t)
		metadata := storagetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
			if r.Method == http.MethodPut || strings.HasSuffix(r.URL.Path, "credentials/") {
				fmt.Fprint(w, "reader")
				return
			}
			fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": "MACHINE", "SecretAccessKey": "s", "Token": "t", "Expiration": %q}`, soon().Add(time.Hour).Format(time.RFC3339))
		}))
		t.Setenv(variable, metadata.URL)
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_DEFAULTS_MODE", "auto")
		requireSigner(t, Unrestricted(), " ")
		if got := metadata.Requests.Load(); got != 0 {
			t.Errorf("%s got %d requests", variable, got)
		}
		t.Setenv(s3RoleVariable, "true")
		requireSigner(t, Unrestricted(), "MACHINE us-east-1")
	}
}

func TestTheRequesterPaysOnlyOnRequest(t *testing.T) {
	fakeS3(t).Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		if r.Header.Get("X-Amz-Request-Payer") != "requester" || !strings.Contains(r.Header.Get("Authorization"), "x-amz-request-payer") {
			refuse(w, http.StatusForbidden, "AccessDenied", "")
			return
		}
		serve.ServeHTTP(w, r)
	})
	_, err := readAll(t, Unrestricted(), "s3://corpus/a")
	requireError(t, err, s3PayerVariable+"=true")
	t.Setenv(s3PayerVariable, "true")
	requireSigner(t, Unrestricted(), storagetest.AccessKey+" us-east-1")
}

// The policy allows GetObject on set/* but for set/secret, and ListBucket for the prefixes set/*.
func TestAPolicyForOnePrefix(t *testing.T) {
	fakeS3(t).Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		switch prefix := r.FormValue("prefix"); {
		case r.URL.Path == "/corpus/set/a":
			serve.ServeHTTP(w, r)
		case r.URL.Path == "/corpus/" && strings.HasPrefix(prefix, "set/"):
			fmt.Fprint(w, "<ListBucketResult>")
			for _, key := range []string{"set/a", "set/secret"} {
				if strings.HasPrefix(key, prefix) {
					fmt.Fprintf(w, "<Contents><Key>%s</Key></Contents>", key)
				}
			}
			fmt.Fprint(w, "</ListBucketResult>")
		default:
			refuse(w, http.StatusForbidden, "AccessDenied", "")
		}
	})
	store := Unrestricted()
	for path, isFolder := range map[string]bool{"set": true, "set/": true, "set/a": false} {
		if info, err := store.Stat(t.Context(), "s3://corpus/"+path); err != nil || info.Folder != isFolder {
			t.Errorf("%s: got %+v, %v", path, info, err)
		}
	}
	for path, isMissing := range map[string]bool{"set/b": true, "set/sec": true, "set/secret": false, "other/a": false} {
		_, openErr := store.Open(t.Context(), "s3://corpus/"+path)
		_, statErr := store.Stat(t.Context(), "s3://corpus/"+path)
		for _, err := range []error{openErr, statErr} {
			if errors.Is(err, fs.ErrNotExist) != isMissing || !isMissing && !strings.Contains(fmt.Sprint(err), "403 AccessDenied") {
				t.Errorf("%s: got %v", path, err)
			}
		}
	}
}
