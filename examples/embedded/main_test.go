package main

import "testing"

func TestItAnswers(t *testing.T) {
	if reply, err := answer(t.Context(), "Why?"); err != nil || len(reply.Tokens) == 0 {
		t.Errorf("got %+v, %v", reply, err)
	}
}
