// The Vulkan calls that vulkan-go lacks, since it stops at version 1.0, and those that take an array
// of structs: it frees its copy of one from a finalizer, which may run during the call.
#include <stddef.h>
#include <stdint.h>

// A non-dispatchable handle is passed as a pointer to the Go variable that holds it.
typedef const void *handle_ref;

// A link is the head of any struct in a pNext chain.
typedef struct { uint32_t type; void *next; } godwit_link;

typedef struct { godwit_link link; uint32_t features[55]; } godwit_features;
typedef struct { godwit_link link; uint32_t wanted, others[2]; } godwit_feature;
typedef struct { godwit_link link; uint32_t model, device_scope, chains; } godwit_memory_model_features;
typedef struct { godwit_link link; uint32_t control, full; } godwit_subgroup_features;
typedef struct { godwit_link link; uint64_t properties[128]; } godwit_properties;
typedef struct { godwit_link link; uint32_t size, stages, operations, quads; } godwit_subgroup_properties;
typedef struct { godwit_link link; uint32_t descriptors; uint64_t largest; } godwit_allocation_properties;
typedef struct { godwit_link link; uint64_t largest; } godwit_buffer_properties;
typedef struct { godwit_link link; uint64_t budget[16], usage[16]; } godwit_memory_budget;
typedef struct { godwit_link link; uint32_t flags, devices; } godwit_allocate_flags;
typedef struct { godwit_link link; uint32_t m, n, k, a, b, c, result, saturating, scope; } godwit_matrix_shape;
typedef struct { char name[256]; uint32_t version; } godwit_extension;
typedef struct { uint32_t flags, others[5]; } godwit_queue_family;

// godwit_load opens the system's loader, and returns vkGetInstanceProcAddr or NULL.
void *godwit_load(void);
// godwit_bind looks up the functions below, but for godwit_extensions with no device.
void godwit_bind(void *instance);

int32_t godwit_extensions(void *physical, uint32_t *count, godwit_extension *extensions);
void godwit_queue_families(void *physical, uint32_t *count, godwit_queue_family *families);
void godwit_query_features(void *physical, void *chain);
void godwit_query_properties(void *physical, void *chain);
void godwit_query_memory(void *physical, void *chain);
int32_t godwit_matrix_shapes(void *physical, uint32_t *count, godwit_matrix_shape *shapes);

uint64_t godwit_buffer_address(void *device, handle_ref buffer);
int32_t godwit_create_pipeline(void *device, handle_ref cache, handle_ref layout, handle_ref module, uint32_t stage_flags,
	uint32_t count, const uint32_t *constants, void *pipeline);
void godwit_bind_uniform(void *device, handle_ref set, uint32_t binding, uint32_t type, handle_ref buffer, uint64_t offset, uint64_t bytes);
void godwit_barrier(void *commands, uint32_t from_stages, uint32_t from_access, uint32_t to_stages, uint32_t to_access);
void godwit_copy(void *commands, handle_ref src, uint64_t src_offset, handle_ref dst, uint64_t dst_offset, uint64_t bytes);
// godwit_submit resets the fence and submits up to two command buffers; either may be NULL.
int32_t godwit_submit(void *device, void *queue, void *first, void *second, handle_ref fence);
int32_t godwit_wait(void *device, handle_ref fence, uint64_t nanoseconds);
