package vendors

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

const awsSecretKey = "marker-aws-secret-key"

// assumeRole follows STS's AssumeRoleWithWebIdentity, which is not itself signed.
func (s *Server) assumeRole(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/xml")
	refuse := func(code string) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `<ErrorResponse><Error><Type>Sender</Type><Code>%s</Code></Error></ErrorResponse>`, code)
	}
	switch {
	case r.Header.Get("Authorization") != "" || r.PostForm.Get("RoleSessionName") == "" ||
		!has(r, map[string]string{"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15", "RoleArn": Role}):
		refuse("ValidationError")
	case s.verify(r.PostForm.Get("WebIdentityToken"), "sts.amazonaws.com") != nil:
		refuse("InvalidIdentityToken")
	default:
		fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleWithWebIdentityResult><Credentials>`+
			`<AccessKeyId>ASIAEXAMPLE</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>%s</Expiration>`+
			`</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
			awsSecretKey, s.next(), time.Now().Add(Life).UTC().Format(time.RFC3339))
	}
}

var sigV4 = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=ASIAEXAMPLE/(\d{8}/eu-west-1/bedrock-agentcore/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`)

// Presented returns the vendor's token that a received request carries. A SigV4
// signature is worked out again, by AWS's description and without its SDK.
func Presented(r *http.Request, body []byte) (string, error) {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return token, nil
	}
	parts := sigV4.FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		return "", errors.New("no credential")
	}
	scope, signed, signature := parts[1], parts[2], parts[3]
	canonical := []string{r.Method, r.URL.EscapedPath(), r.URL.Query().Encode()}
	for name := range strings.SplitSeq(signed, ";") {
		value := strings.Join(r.Header.Values(name), ",")
		if name == "host" {
			value = r.Host
		}
		canonical = append(canonical, name+":"+value)
	}
	canonical = append(canonical, "", signed, digest(string(body)))
	key := []byte("AWS4" + awsSecretKey)
	toSign := strings.Join([]string{"AWS4-HMAC-SHA256", r.Header.Get("X-Amz-Date"), scope, digest(strings.Join(canonical, "\n"))}, "\n")
	for _, step := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	if hex.EncodeToString(key) != signature || !strings.Contains(signed, "x-amz-security-token") {
		return "", errors.New("the signature does not match")
	}
	return r.Header.Get("X-Amz-Security-Token"), nil
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
