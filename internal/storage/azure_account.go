package storage

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"golang.org/x/oauth2"
)

const (
	azureRoleVariable = "SPEECHFEED_AZ_INSTANCE_ROLE"
	azureScope        = "https://storage.azure.com/.default"
	azureLogins       = "set AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, run az login, or set " + azureRoleVariable + "=true"
)

// An azureAccount is a storage account and the way into it, as the variables of Azure's own tools give them.
type azureAccount struct {
	endpoint string
	// authorize is nil for anonymous requests.
	authorize  func(*http.Request) error
	whenDenied string
}

func loadAzureAccount() (*azureAccount, error) {
	given := map[string]string{}
	for setting := range strings.SplitSeq(variable("AZURE_STORAGE_CONNECTION_STRING"), ";") {
		name, value, _ := strings.Cut(setting, "=")
		given[strings.ToLower(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
	name := cmp.Or(given["accountname"], variable("AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"))
	key := cmp.Or(given["accountkey"], variable("AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"))
	signature := cmp.Or(given["sharedaccesssignature"], variable("AZURE_STORAGE_SAS_TOKEN"))
	address := cmp.Or(given["blobendpoint"], variable("AZURE_STORAGE_SERVICE_ENDPOINT"))
	if name == "" && (address == "" || key != "") {
		return nil, errors.New("no storage account is named: set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING")
	}
	usual := fmt.Sprintf("%s://%s.blob.%s", cmp.Or(given["defaultendpointsprotocol"], "https"), name, cmp.Or(given["endpointsuffix"], "core.windows.net"))
	endpoint, err := parseEndpoint(cmp.Or(address, usual), "the storage account's endpoint")
	if err != nil {
		return nil, err
	}
	account := &azureAccount{endpoint: endpoint.String()}
	switch {
	case key != "":
		account.whenDenied = "check the storage account's name and key"
		account.authorize, err = withSharedKey(name, key)
	case signature != "":
		account.whenDenied = "check that the SAS token has not expired, and may read and list"
		account.authorize = func(request *http.Request) error {
			request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&"+strings.TrimPrefix(signature, "?"), "&")
			return nil
		}
	default:
		err = account.logIn()
	}
	return account, err
}

// withSharedKey signs requests as [azure.send] makes them. Azure's library does so only within its own large client.
func withSharedKey(account, key string) (func(*http.Request) error, error) {
	secret, err := base64.StdEncoding.DecodeString(key)
	if err != nil {
		return nil, errors.New("the storage account's key is not Base64: copy it again")
	}
	return func(request *http.Request) error {
		mac, header := hmac.New(sha256.New, secret), request.Header
		// The ten standard headers before Range are all empty.
		fmt.Fprintf(mac, "GET\n%s%s\nx-ms-date:%s\nx-ms-version:%s\n/%s%s",
			strings.Repeat("\n", 10), header.Get("Range"), header.Get("X-Ms-Date"), header.Get("X-Ms-Version"), account, request.URL.EscapedPath())
		query := request.URL.Query()
		for _, name := range slices.Sorted(maps.Keys(query)) {
			fmt.Fprintf(mac, "\n%s:%s", name, query.Get(name))
		}
		header.Set("Authorization", "SharedKey "+account+":"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
		return nil
	}, nil
}

// logIn takes the first of a workload's identity, a service principal, the machine's identity if that was asked for, and az's login.
func (a *azureAccount) logIn() error {
	useRole, err := boolVariable(azureRoleVariable)
	if err != nil {
		return err
	}
	var login azcore.TokenCredential
	a.whenDenied = "check that the identity has the role Storage Blob Data Reader"
	switch {
	case variable("AZURE_FEDERATED_TOKEN_FILE") != "":
		login, err = azidentity.NewWorkloadIdentityCredential(nil)
	case variable("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH") != "":
		login, err = azidentity.NewEnvironmentCredential(nil)
	case useRole:
		var options azidentity.ManagedIdentityCredentialOptions
		if id := variable("AZURE_CLIENT_ID"); id != "" {
			options.ID = azidentity.ClientID(id)
		}
		login, err = azidentity.NewManagedIdentityCredential(&options)
	default:
		return a.logInWithCLI()
	}
	if err != nil {
		return credentialsError(err, false, "check the AZURE variables")
	}
	a.useTokens(oauth2.ReuseTokenSourceWithExpiry(nil, azureTokens{login}, renewalMargin))
	return nil
}

// logInWithCLI leaves requests anonymous if az is missing or nobody is logged in, since a public container needs neither.
func (a *azureAccount) logInWithCLI() error {
	login, err := azidentity.NewAzureCLICredential(nil)
	if err != nil {
		return err
	}
	tokens := oauth2.ReuseTokenSourceWithExpiry(nil, azureTokens{login}, renewalMargin)
	if _, err := tokens.Token(); err != nil {
		a.whenDenied = "no credentials were found: " + azureLogins
		return nil
	}
	a.useTokens(tokens)
	return nil
}

func (a *azureAccount) useTokens(source oauth2.TokenSource) {
	tokens := &sharedTokens{source: source}
	a.authorize = func(request *http.Request) error {
		token, err := tokens.get(request.Context())
		if err != nil {
			refused, ok := errors.AsType[*azidentity.AuthenticationFailedError](err)
			passes := ok && (refused.RawResponse == nil || (&refusal{status: refused.RawResponse.StatusCode}).passes())
			return credentialsError(err, passes, "check the AZURE variables, or run az login")
		}
		token.SetAuthHeader(request)
		return nil
	}
}

// azureTokens lets a login's tokens be kept until they expire. Some logins would run a program for each request.
type azureTokens struct{ login azcore.TokenCredential }

func (t azureTokens) Token() (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(context.Background(), loginTimeout)
	defer cancel()
	token, err := t.login.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{azureScope}})
	return &oauth2.Token{AccessToken: token.Token, Expiry: token.ExpiresOn}, err
}
