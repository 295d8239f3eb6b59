// The pool as a custom call of XLA. Like every api.h, this is also read by cffi.

typedef enum es_xla_operation {
  ES_XLA_STEP,  // takes a handle and actions
  ES_XLA_SEND,  // takes a handle, actions and env ids
  ES_XLA_RECV   // takes a handle
} es_xla_operation;

// The arrays of an es_batch.
typedef enum es_xla_column {
  ES_XLA_REWARDS,
  ES_XLA_TERMINATED,
  ES_XLA_TRUNCATED,
  ES_XLA_ENV_IDS,
  ES_XLA_ELAPSED_STEPS,
  ES_XLA_RESTARTED,
  ES_XLA_OBSERVATIONS,  // this and the rest have an array per field
  ES_XLA_FINAL_OBSERVATIONS,
  ES_XLA_INFOS,
  ES_XLA_FINAL_INFOS,
  ES_XLA_INFO_MASKS,
  ES_XLA_FINAL_INFO_MASKS,
  ES_XLA_COLUMNS
} es_xla_column;

typedef struct es_xla_result {
  int32_t column, field;
  int32_t type;  // an es_type: the pool's, or its 32-bit form
} es_xla_result;

// What a call does. It is all int32, since XLA carries it as an array of those.
typedef struct es_xla_plan {
  int32_t operation, action_type;
  int32_t rows;  // of each result
  es_xla_result results[];
} es_xla_plan;

typedef struct es_xla_buffer {
  void *data;
  int64_t count;  // of its elements
} es_xla_buffer;

// The first argument is the 8 bytes of an es_handle, which are copied to the first result. The
// plan lists the other results. Returns NULL, or what went wrong.
const char *es_xla_call(const es_xla_plan *plan, const es_xla_buffer *arguments,
                        const es_xla_buffer *results, int64_t result_count);

// Where the installed jaxlib's c_api.h puts things. It is read when JAX is first used, so that
// the library is built without JAX and serves any later version.
typedef struct es_xla_abi {
  int32_t major_version, minor_version, metadata_type, error_code;
  size_t version_size, error_size;
  // The offsets of members.
  size_t frame_extension, frame_api, frame_argument_count, frame_arguments;
  size_t frame_result_count, frame_results, frame_attributes;
  size_t buffer_data, buffer_rank, buffer_dimensions, array_data;
  size_t extension_type, extension_metadata;
  size_t metadata_version_size, metadata_major, metadata_minor, metadata_traits, metadata_state;
  size_t api_create_error, error_message, error_status;
} es_xla_abi;

// Returns the XLA_FFI_Handler, whose one attribute is a plan. Call this once.
void *es_xla_handler(const es_xla_abi *abi);
