//go:build cgo && (!darwin || vulkan)

#include "glue.h"

#ifdef _WIN32
#include <windows.h>
#define API __stdcall
#else
#include <dlfcn.h>
#define API
#endif

#define HELD(ref) (*(const uint64_t *)(ref))

static void *(API *lookUp)(void *, const char *);
static int32_t (API *vkEnumerateDeviceExtensionProperties)(void *, const char *, uint32_t *, void *);
static void (API *vkGetPhysicalDeviceQueueFamilyProperties)(void *, uint32_t *, void *);
static void (API *vkGetPhysicalDeviceFeatures2)(void *, void *);
static void (API *vkGetPhysicalDeviceProperties2)(void *, void *);
static void (API *vkGetPhysicalDeviceMemoryProperties2)(void *, void *);
static int32_t (API *vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)(void *, uint32_t *, void *);
static uint64_t (API *vkGetBufferDeviceAddress)(void *, const void *);
static int32_t (API *vkCreateComputePipelines)(void *, uint64_t, uint32_t, const void *, const void *, void *);
static void (API *vkUpdateDescriptorSets)(void *, uint32_t, const void *, uint32_t, const void *);
static void (API *vkCmdPipelineBarrier)(void *, uint32_t, uint32_t, uint32_t, uint32_t, const void *, uint32_t, const void *, uint32_t, const void *);
static void (API *vkCmdCopyBuffer)(void *, uint64_t, uint64_t, uint32_t, const void *);
static int32_t (API *vkResetFences)(void *, uint32_t, const void *);
static int32_t (API *vkQueueSubmit)(void *, uint32_t, const void *, uint64_t);
static int32_t (API *vkWaitForFences)(void *, uint32_t, const void *, uint32_t, uint64_t);

void *godwit_load(void) {
#if defined(_WIN32)
	HMODULE library = LoadLibraryExA("vulkan-1.dll", nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
	lookUp = library ? (void *)GetProcAddress(library, "vkGetInstanceProcAddr") : nullptr;
#elif defined(__APPLE__)
	lookUp = dlsym(RTLD_DEFAULT, "vkGetInstanceProcAddr"); // MoltenVK is linked in
#else
	void *library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
	lookUp = library ? dlsym(library, "vkGetInstanceProcAddr") : nullptr;
#endif
	return lookUp;
}

void godwit_bind(void *instance) {
#define BIND(name) name = lookUp(instance, #name)
	BIND(vkEnumerateDeviceExtensionProperties);
	BIND(vkGetPhysicalDeviceQueueFamilyProperties);
	BIND(vkGetPhysicalDeviceFeatures2);
	BIND(vkGetPhysicalDeviceProperties2);
	BIND(vkGetPhysicalDeviceMemoryProperties2);
	BIND(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR);
	BIND(vkGetBufferDeviceAddress);
	BIND(vkCreateComputePipelines);
	BIND(vkUpdateDescriptorSets);
	BIND(vkCmdPipelineBarrier);
	BIND(vkCmdCopyBuffer);
	BIND(vkResetFences);
	BIND(vkQueueSubmit);
	BIND(vkWaitForFences);
}

int32_t godwit_extensions(void *physical, uint32_t *count, godwit_extension *extensions) {
	if (physical) return vkEnumerateDeviceExtensionProperties(physical, nullptr, count, extensions);
	int32_t (API *ofInstance)(const char *, uint32_t *, void *) = lookUp(nullptr, "vkEnumerateInstanceExtensionProperties");
	return ofInstance(nullptr, count, extensions);
}

void godwit_queue_families(void *physical, uint32_t *count, godwit_queue_family *families) {
	vkGetPhysicalDeviceQueueFamilyProperties(physical, count, families);
}

void godwit_query_features(void *physical, void *chain) { vkGetPhysicalDeviceFeatures2(physical, chain); }
void godwit_query_properties(void *physical, void *chain) { vkGetPhysicalDeviceProperties2(physical, chain); }
void godwit_query_memory(void *physical, void *chain) { vkGetPhysicalDeviceMemoryProperties2(physical, chain); }

int32_t godwit_matrix_shapes(void *physical, uint32_t *count, godwit_matrix_shape *shapes) {
	if (!vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR) return *count = 0; // an older loader
	return vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(physical, count, shapes);
}

// The structs below are those of vulkan_core.h, each starting with its VkStructureType.

uint64_t godwit_buffer_address(void *device, handle_ref buffer) {
	struct { godwit_link link; uint64_t buffer; } info = {{1000244001}, HELD(buffer)};
	return vkGetBufferDeviceAddress(device, &info);
}

int32_t godwit_create_pipeline(void *device, handle_ref cache, handle_ref layout, handle_ref module, uint32_t stage_flags,
	uint32_t count, const uint32_t *constants, void *pipeline) {
	struct { uint32_t id, offset; size_t bytes; } entries[count];
	for (uint32_t i = 0; i < count; i++) entries[i].id = i, entries[i].offset = 4 * i, entries[i].bytes = 4;
	struct { uint32_t count; const void *entries; size_t bytes; const void *data; } special = {count, entries, 4 * count, constants};
	struct {
		godwit_link link;
		uint32_t flags;
		struct { godwit_link link; uint32_t flags, stage; uint64_t module; const char *entry; const void *special; } stage;
		uint64_t layout, base;
		int32_t baseIndex;
	} info = {{29}, 0, {{18}, stage_flags, 0x20 /* compute */, HELD(module), "main", &special}, HELD(layout), 0, -1};
	return vkCreateComputePipelines(device, HELD(cache), 1, &info, nullptr, pipeline);
}

void godwit_bind_uniform(void *device, handle_ref set, uint32_t binding, uint32_t type, handle_ref buffer, uint64_t offset, uint64_t bytes) {
	uint64_t range[] = {HELD(buffer), offset, bytes};
	struct { godwit_link link; uint64_t set; uint32_t binding, element, count, type; const void *image, *buffer, *view; } write = {
		{35}, HELD(set), binding, 0, 1, type, nullptr, range, nullptr};
	vkUpdateDescriptorSets(device, 1, &write, 0, nullptr);
}

void godwit_barrier(void *commands, uint32_t from_stages, uint32_t from_access, uint32_t to_stages, uint32_t to_access) {
	struct { godwit_link link; uint32_t from, to; } barrier = {{46}, from_access, to_access};
	vkCmdPipelineBarrier(commands, from_stages, to_stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void godwit_copy(void *commands, handle_ref src, uint64_t src_offset, handle_ref dst, uint64_t dst_offset, uint64_t bytes) {
	uint64_t region[] = {src_offset, dst_offset, bytes};
	vkCmdCopyBuffer(commands, HELD(src), HELD(dst), 1, region);
}

int32_t godwit_submit(void *device, void *queue, void *first, void *second, handle_ref fence) {
	void *commands[] = {first ? first : second, second};
	struct { godwit_link link; uint32_t waits; const void *waited, *stages; uint32_t count; const void *commands; uint32_t signals; const void *signalled; } info = {
		{4}, 0, nullptr, nullptr, (first != nullptr) + (second != nullptr), commands, 0, nullptr};
	int32_t result = vkResetFences(device, 1, fence);
	return result ? result : vkQueueSubmit(queue, 1, &info, HELD(fence));
}

int32_t godwit_wait(void *device, handle_ref fence, uint64_t nanoseconds) { return vkWaitForFences(device, 1, fence, 1, nanoseconds); }
