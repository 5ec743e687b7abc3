package form_test

import (
	"net/url"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/console/form"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

func FuzzAFormThatIsShownAgainSpellsTheSameResource(f *testing.F) {
	kinds := []proto.Message{new(waybillv1.Policy), new(waybillv1.Bridge), new(waybillv1.IdentityProvider), new(waybillv1.McpServer)}
	f.Add(uint8(0), "name=p&when=a%0D%0Ab&review.uses=2&subject.claims[]=0&subject.claims[0].key=a&subject.claims[0].value=b&actor!=true")
	f.Add(uint8(1), "pushUrls=a%0Ab&agents[]=0&agents[]=2&agents[2].name=a&add-row=agents&remove-row=agents[0]")
	f.Add(uint8(2), `jwks={"keys":[1]}&name=\t&name!=WyJcdCJd`)
	f.Add(uint8(3), `credential.header.secret=a&url=""`)
	f.Fuzz(func(t *testing.T, which uint8, query string) {
		values, _ := url.ParseQuery(query)
		kind := kinds[int(which)%len(kinds)]
		want, got := proto.Clone(kind), proto.Clone(kind)
		shown := form.Read(want, values, form.Options{})
		if shown.Invalid() {
			return
		}
		if form.Read(got, posted(shown), form.Options{}).Invalid() || !proto.Equal(got, want) {
			t.Fatalf("%v came back as %v", want, got)
		}
	})
}
