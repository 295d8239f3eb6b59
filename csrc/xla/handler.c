// From XLA's call frame to es_xla_call.
#include <string.h>

#include "xla/xla.h"

enum { MAX_ARGUMENTS = 3, MAX_ERROR_WORDS = 32 };

static es_xla_abi abi;  // set before XLA knows of the handler

#define MEMBER(type, object, offset) (*(type *)((char *)(object) + abi.offset))

static void describe_handler(void *metadata) {
  MEMBER(size_t, metadata, metadata_version_size) = abi.version_size;
  MEMBER(int, metadata, metadata_major) = abi.major_version;
  MEMBER(int, metadata, metadata_minor) = abi.minor_version;
  MEMBER(uint32_t, metadata, metadata_traits) = 0;
  MEMBER(int64_t, metadata, metadata_state) = 0;
}

static void *create_error(void *frame, const char *message) {
  size_t request[MAX_ERROR_WORDS] = {abi.error_size};
  memcpy((char *)request + abi.error_message, &message, sizeof message);
  memcpy((char *)request + abi.error_status, &abi.error_code, sizeof abi.error_code);
  typedef void *(*creator)(void *);
  return MEMBER(creator, MEMBER(void *, frame, frame_api), api_create_error)(request);
}

static void read_buffers(void *const *from, int64_t count, es_xla_buffer *to) {
  for (int64_t i = 0; i < count; i++) {
    to[i] = (es_xla_buffer){MEMBER(void *, from[i], buffer_data), 1};
    for (int64_t axis = 0; axis < MEMBER(int64_t, from[i], buffer_rank); axis++) {
      to[i].count *= MEMBER(int64_t *, from[i], buffer_dimensions)[axis];
    }
  }
}

static void *handle(void *frame) {
  void *extension = MEMBER(void *, frame, frame_extension);
  if (extension && MEMBER(int, extension, extension_type) == abi.metadata_type) {
    describe_handler(MEMBER(void *, extension, extension_metadata));
    return NULL;
  }
  int64_t argument_count = MEMBER(int64_t, frame, frame_argument_count);
  int64_t result_count = MEMBER(int64_t, frame, frame_result_count);
  if (argument_count > MAX_ARGUMENTS) return create_error(frame, "too many arguments");
  es_xla_buffer arguments[MAX_ARGUMENTS] = {0}, results[result_count];
  read_buffers(MEMBER(void **, frame, frame_arguments), argument_count, arguments);
  read_buffers(MEMBER(void **, frame, frame_results), result_count, results);
  const es_xla_plan *plan = MEMBER(void *, MEMBER(void **, frame, frame_attributes)[0], array_data);
  const char *problem = es_xla_call(plan, arguments, results, result_count);
  return problem ? create_error(frame, problem) : NULL;
}

void *es_xla_handler(const es_xla_abi *installed) {
  if (installed->error_size > MAX_ERROR_WORDS * sizeof(size_t)) return NULL;
  abi = *installed;
  return (void *)handle;
}
