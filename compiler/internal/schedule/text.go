package schedule

import "encoding/json"

// String returns the JSON form.
func (s Schedule) String() string {
	text, _ := json.Marshal(s) // numbers and bools cannot fail
	return string(text)
}
