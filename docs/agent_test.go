// This is a whole Tracer client in Go, with one test. sessions.md says how to run it.

package agent

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

type object = map[string]any

func post(t *testing.T, url, token string, body, answer any) {
	t.Helper()
	sent, _ := json.Marshal(body)
	request, err := http.NewRequest("POST", url, bytes.NewReader(sent))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	if response.StatusCode >= 300 || json.Unmarshal(text, answer) != nil {
		t.Fatalf("%s: %s", response.Status, text)
	}
}

// recorded opens this test's session, and gives its URL.
func recorded(t *testing.T) string {
	sessions, token := os.Getenv("TRACER_SERVER")+"/_tracer/sessions", os.Getenv("TRACER_TOKEN")
	_, file, _, _ := runtime.Caller(1)
	opening := object{
		"recording": strings.TrimSuffix(filepath.Base(file), ".go") + "/" + t.Name() + ".json",
		"test":      t.Name(),
		"runner":    "go",
		"test_file": file,
		"shared":    false,
		"wording":   object{"update": "TRACER_MODE=update go test"},
	}
	if mode := os.Getenv("TRACER_MODE"); mode != "" {
		opening["mode"] = mode
	}
	var session struct{ ID, URL, Recording string }
	post(t, sessions, token, opening, &session)
	os.Stat(session.Recording) // Go then runs the test again when its recording changes.
	t.Cleanup(func() {
		var verdict struct {
			OK      bool
			Failure string
			Notes   []string
		}
		post(t, sessions+"/"+session.ID+"/finish", token, object{"passed": !t.Failed()}, &verdict)
		for _, note := range verdict.Notes {
			t.Log(note)
		}
		if !verdict.OK || verdict.Failure != "" {
			t.Error(verdict.Failure)
		}
	})
	return session.URL
}

func TestParis(t *testing.T) {
	t.Parallel()
	baseURL := recorded(t) + "/openai/v1"

	var reply struct {
		Choices []struct{ Message struct{ Content string } }
	}
	post(t, baseURL+"/chat/completions", os.Getenv("OPENAI_API_KEY"), object{
		"model":    "gpt-4o",
		"messages": []object{{"role": "user", "content": "Where is Paris?"}},
	}, &reply)
	if text := reply.Choices[0].Message.Content; !strings.Contains(text, "Paris") {
		t.Errorf("the answer is %q", text)
	}
}
