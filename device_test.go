package godwit_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/device/devicetest"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/sampler"
)

const plenty = 8 << 30

var (
	softwareDevice   = compute.Device{Name: "soft", Kind: compute.Software, Memory: 4 * plenty}
	integratedDevice = compute.Device{Name: "built in", Kind: compute.Integrated, Memory: 3 * plenty}
	smallDevice      = compute.Device{Name: "small", Kind: compute.Discrete, Memory: plenty}
	largeDevice      = compute.Device{Name: "large", Kind: compute.Discrete, Memory: 2 * plenty}
)

func TestDeviceChoice(t *testing.T) {
	for _, c := range []struct {
		name         string
		devices      []compute.Device
		want, reason string
	}{
		{"auto", []compute.Device{softwareDevice, integratedDevice, smallDevice}, "vulkan:2 (small", ""},
		{"auto", []compute.Device{smallDevice, largeDevice, largeDevice}, "vulkan:1 (large", ""},
		{"", []compute.Device{softwareDevice, integratedDevice}, "vulkan:1 (built in", ""},
		{"auto", []compute.Device{softwareDevice}, "cpu", "software"},
		{"auto", nil, "cpu", "no device"},
		{"CPU", []compute.Device{smallDevice}, "cpu", ""},
		{"vulkan", []compute.Device{softwareDevice}, "vulkan:0 (soft", ""},
		{"vulkan", []compute.Device{softwareDevice, smallDevice}, "vulkan:1 (small", ""},
		{"Vulkan:0", []compute.Device{softwareDevice, smallDevice}, "vulkan:0 (soft", ""},
	} {
		devicetest.Install(t, &devicetest.Driver{List: c.devices})
		info := openTiny(t, "tiny-llama", godwit.Device(c.name)).Info()
		if !strings.HasPrefix(info.Device, c.want) || !strings.Contains(info.DeviceReason, c.reason) || c.reason == "" && info.DeviceReason != "" {
			t.Errorf("%q among %v: got %q because %q", c.name, c.devices, info.Device, info.DeviceReason)
		}
	}
}

func TestDeviceAutoLoadsNoDriverWithoutHardware(t *testing.T) {
	driver := &devicetest.Driver{List: []compute.Device{softwareDevice}, ProbeErr: errors.New("no device node")}
	devicetest.Install(t, driver)
	if info := openTiny(t, "tiny-llama").Info(); !strings.Contains(info.DeviceReason, "no device node") || info.GPUFailed || driver.Listings.Load() != 0 {
		t.Errorf("got %+v after %d listings", info, driver.Listings.Load())
	}
	list, err := godwit.Devices()
	if err != nil || len(list.Devices) != 2 || list.Devices[1].ID != "vulkan:0" || list.Auto != "cpu" || list.Reason == "" {
		t.Errorf("got %+v, %v", list, err)
	}
}

func TestADeviceRequestThatCannotBeMetIsAnError(t *testing.T) {
	try := func(name string, layers int) error {
		_, err := godwit.Open(t.Context(), testenv.Testdata(t, "tiny-llama"), godwit.Device(name), godwit.GPULayers(layers))
		return err
	}
	devicetest.Install(t, nil)
	wantError(t, try("vulkan", -1), "not available", "built without Vulkan")
	wantError(t, try("auto", 1), "there is no GPU")
	driver := devicetest.GPU(t, 1<<10)
	wantError(t, try("vulkan:1", -1), "not available", "vulkan:0 (stand-in")
	wantError(t, try("vulkan", -1), "holds 0 of the")
	wantError(t, try("auto", 1), "on vulkan:0", "out of memory")
	wantError(t, try("cpu", 1), "GPU layers")
	wantError(t, try("vulkan", -2), "negative")
	for _, name := range []string{"tpu", "vulkan:", "vulkan:-1", "cpu:0"} {
		wantError(t, try(name, -1), "unknown device")
	}
	if driver.Opened.Load() != 1 || driver.Closed.Load() != 1 {
		t.Errorf("the device was opened %d times and closed %d", driver.Opened.Load(), driver.Closed.Load())
	}
}

func TestDeviceAutoFallsBackAndSaysWhy(t *testing.T) {
	for reason, driver := range map[string]*devicetest.Driver{
		"holds 0":       {List: []compute.Device{{Kind: compute.Discrete, Memory: 1 << 10}}},
		"driver broken": {List: []compute.Device{smallDevice}, OpenErr: errors.New("driver broken")},
		"out of memory": {List: []compute.Device{smallDevice}, Taken: plenty},
	} {
		devicetest.Install(t, driver)
		model := openTiny(t, "tiny-llama")
		if info := model.Info(); !strings.HasPrefix(info.Device, "cpu") || !strings.Contains(info.DeviceReason, reason) || !info.GPUFailed {
			t.Errorf("got %q because %q, want %q", info.Device, info.DeviceReason, reason)
		}
		generate(t, model, "Hello", godwit.MaxTokens(2))
	}
}

// With the CPU as the device, a split may not change a bit.
func TestEverySplitGivesTheSameLogits(t *testing.T) {
	tokens := []int32{1, 5, 9, 2, 7, 7, 3}
	for _, name := range []string{"tiny-llama", "tiny-gpt2"} {
		driver := devicetest.GPU(t, plenty)
		whole := openTiny(t, name, godwit.Device("cpu"))
		want, all, onDevice := allLogits(t, whole, tokens, 0), whole.Info().Layers+1, 0
		for layers := 1; layers <= all; layers++ {
			model := openTiny(t, name, godwit.GPULayers(layers), godwit.BatchSize(len(tokens)))
			if !reflect.DeepEqual(allLogits(t, model, tokens, 0), want) {
				t.Errorf("%s differs with %d layers on the device", name, layers)
			}
			use := model.DeviceUse()
			if use.DeviceOps <= onDevice || (use.CPUOps == 0) != (layers == all) || use.Submissions != 1 {
				t.Errorf("%s with %d of %d layers: %+v", name, layers, all, use)
			}
			onDevice = use.DeviceOps
		}
		for _, driver.Declines = range []compute.Op{compute.OpAttention, compute.OpStoreKV, compute.OpRows, compute.OpAdd} {
			model := openTiny(t, name)
			if !reflect.DeepEqual(allLogits(t, model, tokens, 0), want) || model.DeviceUse().CPUOps == 0 {
				t.Errorf("%s without %s differs, or has %+v", name, driver.Declines, model.DeviceUse())
			}
		}
	}
}

func TestAModelLargerThanTheDeviceIsSplitByLayers(t *testing.T) {
	seen, last := map[int]bool{}, 0
	for memory := int64(64 << 10); memory < 64<<20; memory += memory / 16 {
		devicetest.GPU(t, memory) // which refuses to hold more
		model, err := godwit.Open(t.Context(), testenv.Testdata(t, "tiny-llama"), godwit.PrefixCache(0), godwit.BatchSize(4))
		check(t, err)
		info := model.Info()
		check(t, model.Close())
		if info.GPULayers < last || strings.Contains(info.DeviceReason, "out of memory") {
			t.Fatalf("%d bytes hold %d layers, and fewer held %d: %s", memory, info.GPULayers, last, info.DeviceReason)
		}
		if seen[info.GPULayers], last = true, info.GPULayers; last > info.Layers {
			break
		} else if want := fmt.Sprintf("holds %d of", last); !strings.Contains(info.DeviceReason, want) {
			t.Fatalf("the reason is %q", info.DeviceReason)
		}
	}
	if !seen[0] || !seen[1] || last < 3 {
		t.Errorf("the numbers of layers were %v", seen)
	}
}

func tone() []float32 {
	samples := make([]float32, 16000)
	for i := range samples {
		samples[i] = float32(math.Sin(float64(i*i) / 5e4))
	}
	return samples
}

func TestASplitSpeechModelGivesTheSameTranscript(t *testing.T) {
	devicetest.GPU(t, plenty)
	var want *godwit.Transcript
	for _, layers := range []int{0, 1, 99} {
		model := openTiny(t, "tiny-whisper", godwit.GPULayers(layers))
		got, err := model.TranscribeSamples(t.Context(), tone(), 16000, godwit.WordTimes(), godwit.BeamSize(2))
		if check(t, err); layers == 0 {
			want = got
		}
		if use := model.DeviceUse(); got.Text == "" || !reflect.DeepEqual(got, want) || (use.CPUOps > 0) != (layers == 1) {
			t.Errorf("with %d layers: got %+v with %+v, want %+v", layers, got, use, want)
		}
	}
}

func TestADeviceFaultIsAnErrorAndNeverText(t *testing.T) {
	driver := devicetest.GPU(t, plenty)
	text, speech := openTiny(t, "tiny-llama"), openTiny(t, "tiny-whisper")
	try := func(isWanted func(error) bool) {
		t.Helper()
		for _, temperature := range []float32{0, 1} {
			result, err := godwit.Collect(text.Generate(t.Context(), "Hello", godwit.MaxTokens(3), godwit.Temperature(temperature)))
			if !isWanted(err) || len(result.Tokens) > 0 {
				t.Errorf("got %v, %v", result.Tokens, err)
			}
		}
		if transcript, err := speech.TranscribeSamples(t.Context(), tone(), 16000); !isWanted(err) || transcript.Text != "" {
			t.Errorf("got %+v, %v", transcript, err)
		}
	}
	driver.GivesNaN.Store(true)
	try(func(err error) bool { return errors.As(err, new(*sampler.LogitError)) })
	driver.Lost.Store(true)
	try(func(err error) bool { return errors.Is(err, devicetest.ErrLost) })
}

func TestCancellingAnOpenDoesNotFallBack(t *testing.T) {
	driver := devicetest.GPU(t, plenty)
	path, err := godwit.Fetch(t.Context(), testenv.Testdata(t, "tiny-llama"))
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	driver.OnImport = cancel
	if _, err := godwit.Open(ctx, path); !errors.Is(err, context.Canceled) || driver.Imports.Load() != 1 || driver.Closed.Load() != 1 {
		t.Errorf("got %v after %d uploads", err, driver.Imports.Load())
	}
}
