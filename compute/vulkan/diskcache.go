//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"bytes"
	"context"
	"crypto/sha256"
	"os"
	"path/filepath"
	"unsafe"

	vk "github.com/vulkan-go/vulkan"

	"github.com/godwit/godwit/internal/atomicfile"
)

// A diskCache keeps the driver's compiled pipelines from one process to the next. It only saves
// time, so a file that can't be read or written is passed over.
type diskCache struct {
	handle vk.PipelineCache
	path   string // empty without a cache folder
	loaded int    // bytes
}

func cacheFolder() string {
	if dir := os.Getenv("GODWIT_CACHE"); dir != "" {
		return dir
	}
	if dir, err := os.UserCacheDir(); err == nil {
		return filepath.Join(dir, "godwit")
	}
	return ""
}

func (c *diskCache) open(device vk.Device, name string) (err error) {
	if dir := cacheFolder(); dir != "" {
		c.path = filepath.Join(dir, "vulkan", name)
	}
	data := readChecked(c.path)
	c.loaded = len(data)
	c.handle, err = create("a pipeline cache", vk.CreatePipelineCache, device, &vk.PipelineCacheCreateInfo{
		SType: vk.StructureTypePipelineCacheCreateInfo, InitialDataSize: uint(len(data)), PInitialData: unsafe.Pointer(unsafe.SliceData(data))})
	return err
}

// readChecked returns what follows a file's checksum, or nil if that is wrong: a driver may crash on damaged data.
func readChecked(path string) []byte {
	file, err := os.ReadFile(path)
	if err != nil || len(file) <= sha256.Size {
		return nil
	}
	if sum := sha256.Sum256(file[sha256.Size:]); !bytes.HasPrefix(file, sum[:]) {
		return nil
	}
	return file[sha256.Size:]
}

func (c *diskCache) close(device vk.Device) {
	if c.handle == vk.NullPipelineCache {
		return
	}
	defer vk.DestroyPipelineCache(device, c.handle, nil)
	var size uint
	if c.path == "" || vk.GetPipelineCacheData(device, c.handle, &size, nil) != vk.Success || int(size) <= c.loaded {
		return
	}
	data := make([]byte, size)
	if vk.GetPipelineCacheData(device, c.handle, &size, unsafe.Pointer(&data[0])) == vk.Success && os.MkdirAll(filepath.Dir(c.path), 0o755) == nil {
		sum := sha256.Sum256(data[:size])
		_ = atomicfile.WriteFile(context.Background(), c.path, append(sum[:], data[:size]...))
	}
}
