package credential

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const (
	awsAudience    = "sts.amazonaws.com"
	awsSessionName = "waybill"
)

func awsIssuer(spec *waybillv1.AwsCredential, sign Signer) issuer {
	return issuer{
		name:   "AWS STS",
		public: spec.StsUrl == nil,
		fetch: func(ctx context.Context, client *http.Client) (lease, error) {
			jwt, err := sign(awsAudience)
			if err != nil {
				return lease{}, err
			}
			// Unlike the SDK's config package, New loads no credentials or endpoints of its own.
			service := sts.New(sts.Options{Region: spec.GetRegion(), BaseEndpoint: spec.StsUrl, HTTPClient: client, Retryer: aws.NopRetryer{}})
			role, err := service.AssumeRoleWithWebIdentity(ctx, &sts.AssumeRoleWithWebIdentityInput{
				RoleArn:          new(spec.GetRoleArn()),
				RoleSessionName:  new(awsSessionName),
				WebIdentityToken: &jwt,
			})
			if err != nil {
				return lease{}, err
			}
			if role.Credentials == nil || role.Credentials.Expiration == nil {
				return lease{}, errUnusable
			}
			keys := aws.Credentials{
				AccessKeyID:     aws.ToString(role.Credentials.AccessKeyId),
				SecretAccessKey: aws.ToString(role.Credentials.SecretAccessKey),
				SessionToken:    aws.ToString(role.Credentials.SessionToken),
			}
			if !fitsHeader(keys.AccessKeyID) || !fitsHeader(keys.SessionToken) || keys.SecretAccessKey == "" {
				return lease{}, errUnusable
			}
			return lease{stamp: sigV4(spec, keys), life: time.Until(*role.Credentials.Expiration)}, nil
		},
	}
}

func sigV4(spec *waybillv1.AwsCredential, keys aws.Credentials) stamp {
	signer := v4.NewSigner()
	return func(request *http.Request, body []byte) ([]string, error) {
		// The signer rewrites the URL and host that it is given. Only the headers may change.
		signed, url := *request, *request.URL
		signed.URL = &url
		digest := sha256.Sum256(body)
		err := signer.SignHTTP(context.Background(), keys, &signed, hex.EncodeToString(digest[:]), spec.GetService(), spec.GetRegion(), time.Now())
		if err != nil {
			return nil, unavailable("the request could not be signed for AWS")
		}
		_, signature, _ := strings.Cut(request.Header.Get("Authorization"), "Signature=")
		return []string{keys.SessionToken, signature}, nil
	}
}
