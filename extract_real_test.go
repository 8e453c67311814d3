package godwit_test

import (
	"os"
	"strings"
	"testing"

	"github.com/godwit/godwit"
)

type voicemail struct {
	Caller  *string `json:"caller" jsonschema:"the name of the person who is calling"`
	Phone   *string `json:"phone" jsonschema:"the phone number to call back"`
	Company *string `json:"company" jsonschema:"the company that the caller works for"`
	Day     *string `json:"day" jsonschema:"the day of the week that is mentioned"`
}

// Each line is a message, and then its caller, phone, company and day. All are model-written and model-labelled.
const voicemails = `Hi, this is Maria Lopez from Northwind. Can we move the demo to Tuesday? My number is 555-0142.|Maria Lopez|555-0142|Northwind|Tuesday
Good morning, Tom Baker here, with Acme Plumbing. We will come on Friday. Call 555-0199 if that is a problem.|Tom Baker|555-0199|Acme Plumbing|Friday
It's Priya Shah at Globex. Ring me on 555-0117 before Monday, please.|Priya Shah|555-0117|Globex|Monday
Hello, my name is Chen Wei and I work at Initech. The contract is due Thursday. Reach me at 555-0163.|Chen Wei|555-0163|Initech|Thursday
Bright Dental calling, this is Anna Kowalski. Your appointment is on Wednesday. To cancel, dial 555-0128.|Anna Kowalski|555-0128|Bright Dental|Wednesday
Omar Haddad from Swift Couriers. Your parcel arrives Saturday. Questions? 555-0175.|Omar Haddad|555-0175|Swift Couriers|Saturday
Please call 555-0104 about Sunday's booking. This is Lucy Grant of Harbor Hotel.|Lucy Grant|555-0104|Harbor Hotel|Sunday
Hey, Jonas Berg, Fjord Bank. I need your signature by Monday. I'm on 555-0151.|Jonas Berg|555-0151|Fjord Bank|Monday
This is Grace Okafor with Summit Insurance, about the claim. Try me Friday at 555-0186.|Grace Okafor|555-0186|Summit Insurance|Friday
Ivan Petrov speaking, from Orion Motors. The car will be ready on Thursday. Our line is 555-0139.|Ivan Petrov|555-0139|Orion Motors|Thursday
Hi, it's Sam Reed from Vertex Labs. The results will be in on Tuesday.|Sam Reed||Vertex Labs|Tuesday
This is Elena Rossi at Casa Verde. See you on Saturday!|Elena Rossi||Casa Verde|Saturday
Hello, Noah Kim here, from Pixel Works. I'll email you the drafts.|Noah Kim||Pixel Works|
Hi, this is Fatima Noor. Call me back on 555-0112 before Wednesday.|Fatima Noor|555-0112||Wednesday
It's Ben Carter. Are we still on for Friday? I'm at 555-0168.|Ben Carter|555-0168||Friday
Hey, it's Julia Santos, just wanted to say thanks.|Julia Santos|||
This is a reminder from City Water: your meter will be read on Monday. For help, call 555-0190.||555-0190|City Water|Monday
Hello, I'm calling from Maple Pharmacy. Your order is ready. Our number is 555-0123.||555-0123|Maple Pharmacy|
David Cohen from Atlas Legal. Please return my call at 555-0157 when you can.|David Cohen|555-0157|Atlas Legal|
Mei Tanaka here, with Lotus Travel. I have your tickets. Call 555-0134.|Mei Tanaka|555-0134|Lotus Travel|`

// The model is too large to download in every run: name a file of SmolLM2-1.7B-Instruct in GODWIT_TEST_EXTRACT.
func TestRealExtraction(t *testing.T) {
	path := os.Getenv("GODWIT_TEST_EXTRACT")
	if path == "" {
		t.Skip("GODWIT_TEST_EXTRACT names no model")
	}
	model, right, all := open(t, path), 0, 0
	for line := range strings.SplitSeq(voicemails, "\n") {
		want := strings.Split(line, "|")
		got, err := godwit.Extract[voicemail](t.Context(), model, want[0])
		check(t, err)
		for i, field := range []*string{got.Caller, got.Phone, got.Company, got.Day} {
			if all++; field == nil && want[i+1] == "" || field != nil && *field == want[i+1] && *field != "" {
				right++
			} else if field != nil {
				t.Logf("%s: field %d is %q", want[0], i+1, *field)
			} else {
				t.Logf("%s: field %d is null", want[0], i+1)
			}
		}
	}
	if t.Logf("%d of %d fields are right", right, all); right*10 < all*9 {
		t.Fail()
	}
}
