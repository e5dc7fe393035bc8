package storage

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/smithy-go/logging"

	"github.com/speechfeed/speechfeed/internal/base/textfile"
)

const (
	s3RoleVariable  = "SPEECHFEED_S3_INSTANCE_ROLE"
	s3PayerVariable = "SPEECHFEED_S3_REQUESTER_PAYS"
	// Credentials are renewed this long before they expire, so that no request in flight has stale ones.
	renewalMargin = time.Minute
	// loginTimeout ends a request for credentials, which all reads wait for.
	loginTimeout = 30 * time.Second
)

// s3Settings is what AWS's variables and profiles say, as AWS's own SDK reads them.
type s3Settings struct {
	// credentials is nil for anonymous requests.
	credentials aws.CredentialsProvider
	region      string
	// endpoint is nil for Amazon's own, whose name starts with amazonHost.
	endpoint   *url.URL
	amazonHost string
	// addressing is "path", "virtual", or anything else to go by the endpoint.
	addressing    string
	requesterPays bool
	// authorities is nil unless AWS_CA_BUNDLE or the profile names some.
	authorities *x509.CertPool
	// whenDenied and whenUnsigned say what to do if the server refuses the credentials, or if they cannot be had.
	whenDenied, whenUnsigned string
}

func loadS3Settings() (*s3Settings, error) {
	useRole, roleErr := boolVariable(s3RoleVariable)
	pays, paysErr := boolVariable(s3PayerVariable)
	if err := cmp.Or(roleErr, paysErr); err != nil {
		return nil, err
	}
	loaded, err := loadAWSConfig()
	if err != nil {
		return nil, permanent{err}
	}
	var variables config.EnvConfig
	var profile config.SharedConfig
	for _, source := range loaded.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			variables = source
		case config.SharedConfig:
			profile = source
		}
	}
	if !useRole && variable("AWS_ACCESS_KEY_ID") == "" && (variable("AWS_PROFILE") != "" || variables.WebIdentityTokenFilePath == "") && lacksLoginForRole(&profile) {
		return nil, permanent{fmt.Errorf("the AWS profile %q has a role_arn, but no login to assume it with: give it a source_profile or a credential_source, or set %s=true",
			profile.Profile, s3RoleVariable)}
	}
	s := &s3Settings{credentials: loaded.Credentials, region: loaded.Region, requesterPays: pays}
	if secure := loaded.HTTPClient.(*awshttp.BuildableClient).GetTransport().TLSClientConfig; secure != nil {
		s.authorities = secure.RootCAs
	}
	s.addressing = cmp.Or(variable("SPEECHFEED_S3_ADDRESSING"), addressingOf(cmp.Or(profile.Profile, "default")))
	if !regexp.MustCompile(`^(?:path|virtual|auto|)$`).MatchString(s.addressing) {
		return nil, fmt.Errorf("the addressing style of S3 is %.40q: make it path, virtual or auto", s.addressing)
	}
	s.chooseCredentials(useRole, cmp.Or(profile.Profile, "default"))
	return s, s.chooseEndpoint(variables, profile)
}

// lacksLoginForRole is true of a profile whose role the SDK would assume with its last resort, the metadata address.
func lacksLoginForRole(profile *config.SharedConfig) bool {
	base := profile
	for base.Source != nil {
		base = base.Source
	}
	login := cmp.Or(base.CredentialSource, base.CredentialProcess, base.WebIdentityTokenFile, base.SSOSessionName, base.SSOStartURL, base.LoginSession)
	return profile.RoleARN != "" && login == "" && !base.Credentials.HasKeys()
}

// loadAWSConfig sends no request. Credentials are fetched on their first use.
func loadAWSConfig() (aws.Config, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(variable("AWS_REGION", "AWS_DEFAULT_REGION")), config.WithDefaultRegion("us-east-1"),
		config.WithSharedConfigProfile(variable("AWS_PROFILE")), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(loginTimeout)),
		config.WithDefaultsMode(aws.DefaultsModeLegacy), // The mode "auto" would ask the metadata address.
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewalMargin }),
	}
	if id := variable("AWS_ACCESS_KEY_ID"); id != "" {
		secret := variable("AWS_SECRET_ACCESS_KEY")
		if secret == "" {
			return aws.Config{}, errors.New("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not")
		}
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(id, secret, variable("AWS_SESSION_TOKEN"))))
	} else if err := checkAWSFiles(); err != nil {
		return aws.Config{}, err
	}
	loaded, err := config.LoadDefaultConfig(context.Background(), options...)
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return aws.Config{}, fmt.Errorf("there is no AWS profile %q: check AWS_PROFILE and ~/.aws/config", missing.Profile)
	}
	if err != nil {
		return aws.Config{}, credentialsError(err, false, "check the AWS variables and ~/.aws/config")
	}
	return loaded, nil
}

func awsConfigFile() string {
	return cmp.Or(variable("AWS_CONFIG_FILE"), config.DefaultSharedConfigFilename())
}

// checkAWSFiles refuses a file in which the SDK would silently miss profiles.
func checkAWSFiles() error {
	for _, path := range []string{awsConfigFile(), cmp.Or(variable("AWS_SHARED_CREDENTIALS_FILE"), config.DefaultSharedCredentialsFilename())} {
		content, _ := os.ReadFile(path) // Mostly there is none.
		if text := string(content); strings.HasPrefix(text, "\ufeff") || textfile.Check(text) != nil {
			return fmt.Errorf("%s is not plain UTF-8, which alone AWS's tools read: save it as that, without a byte order mark", path)
		}
	}
	return nil
}

// addressingOf returns a profile's addressing_style, which AWS's other tools read, but not its SDK for Go.
func addressingOf(profile string) string {
	content, _ := os.ReadFile(awsConfigFile())
	inProfile := false
	for line := range strings.Lines(string(content)) {
		if title, ok := strings.CutPrefix(strings.TrimSpace(line), "["); ok {
			title, _, _ = strings.Cut(title, "]")
			inProfile = strings.TrimSpace(strings.TrimPrefix(title, "profile ")) == profile
		}
		if key, value, _ := strings.Cut(line, "="); inProfile && strings.TrimSpace(key) == "addressing_style" {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// chooseCredentials drops the SDK's last resort, the role of the instance or container, unless that was asked for.
func (s *s3Settings) chooseCredentials(useRole bool, profile string) {
	isRole := aws.IsCredentialsProvider(s.credentials, (*ec2rolecreds.Provider)(nil)) || aws.IsCredentialsProvider(s.credentials, (*endpointcreds.Provider)(nil))
	switch {
	case isRole && !useRole:
		s.credentials = nil
		s.whenDenied = "no credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or " + s3RoleVariable + "=true"
		return
	case isRole || variable("AWS_ACCESS_KEY_ID", "AWS_PROFILE") == "" && variable("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		s.whenDenied = "check the role of this machine or pod"
	case variable("AWS_ACCESS_KEY_ID") != "":
		s.whenDenied = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	default:
		s.whenDenied = "check the AWS profile " + profile + ", or log in again"
	}
	s.whenUnsigned = s.whenDenied
	if !s.requesterPays {
		s.whenDenied += "; if the bucket's requester pays, set " + s3PayerVariable + "=true"
	}
}

func (s *s3Settings) chooseEndpoint(variables config.EnvConfig, profile config.SharedConfig) (err error) {
	s.amazonHost = "s3"
	if cmp.Or(variables.UseFIPSEndpoint, profile.UseFIPSEndpoint) == aws.FIPSEndpointStateEnabled {
		s.amazonHost += "-fips"
	}
	if cmp.Or(variables.UseDualStackEndpoint, profile.UseDualStackEndpoint) == aws.DualStackEndpointStateEnabled {
		s.amazonHost += ".dualstack"
	}
	forS3, _, _ := profile.GetServiceBaseEndpoint(context.Background(), "S3") // It only looks into a map.
	address := cmp.Or(variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), forS3, profile.BaseEndpoint)
	if address != "" && !aws.ToBool(cmp.Or(variables.IgnoreConfiguredEndpoints, profile.IgnoreConfiguredEndpoints)) {
		s.endpoint, err = parseEndpoint(address, "AWS_ENDPOINT_URL, or the profile's endpoint_url,")
	}
	return err
}

var (
	// A bucket with a dot would not match the server's certificate.
	hostLabel = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*[a-z0-9]$`)
	// These providers want the bucket in the host's name. Most others cannot take it there.
	virtualHosts = regexp.MustCompile(`\.(?:amazonaws\.com(?:\.cn)?|aliyuncs\.com)$`)
)

// bucketURL ends in a slash.
func (s *s3Settings) bucketURL(bucket, region string) string {
	u := url.URL{Scheme: "https", Host: s.amazonHost + "." + region + ".amazonaws.com"}
	switch {
	case s.endpoint != nil:
		u = *s.endpoint
	case strings.HasPrefix(region, "cn-"):
		u.Host += ".cn"
	}
	if s.addressing == "virtual" || s.addressing != "path" && hostLabel.MatchString(bucket) && virtualHosts.MatchString(u.Host) {
		u.Host = url.PathEscape(bucket) + "." + u.Host
		return u.String() + "/"
	}
	return u.String() + "/" + url.PathEscape(bucket) + "/"
}

// awsFaultPasses is true of an outage and of throttling.
func awsFaultPasses(err error) bool {
	_, exhausted := errors.AsType[*retry.MaxAttemptsError](err)
	return exhausted
}
