// Messages between the process engine's caller and its workers, through one sparse shared file.
//
// Each worker has three queues, each with one writer and one reader. A writer never waits for
// room, a post reaches all of its workers in one call, and reading a message does not remove it.
// So a signal handler that raises between two calls can neither lose a message nor repeat one.
// Every wait ends after 50 ms, or with a signal, so that the caller can look at both.

typedef enum es_channel_queue {
  ES_REQUESTS,
  ES_ANSWERS,
  ES_RESULTS,
  ES_CHANNEL_QUEUES
} es_channel_queue;

typedef struct es_message {
  int32_t kind;  // the sender's choice, 0 or more; or one of the two below
  int64_t size;
  const char *body;  // valid until the message is taken
} es_message;

enum { ES_NO_MESSAGE = -1, ES_NO_ROOM = -2 };

// One process's view. Start with all zeros.
typedef struct es_channel {
  int32_t workers;
  uint32_t answers_due;  // counted from the start, like the answers themselves
  int32_t sleeps_due;
  int32_t next_sender;
  struct es_channel_shared *shared;
  struct es_queue_end *ends;
} es_channel;

// `fd` must stay open while messages are sent or read. Its size bounds that of a message.
bool es_channel_open(es_channel *channel, int fd, int32_t workers);
void es_channel_close(es_channel *channel);

es_message es_channel_peek(es_channel *channel, int32_t worker, es_channel_queue queue);
void es_channel_take(es_channel *channel, int32_t worker, es_channel_queue queue);

// The caller's side. `sizes` has an entry per worker, negative for no message, and `bodies` holds
// the messages end to end. A post fails only where es_channel_reserve would. One that awaits
// answers drops the earlier ones, which must all have come.
bool es_channel_reserve(es_channel *channel, const int64_t *sizes);
bool es_channel_post(es_channel *channel, int32_t kind, const char *bodies, const int64_t *sizes,
                     bool awaits_answers);
// How many of the last post's answers have a body, or ES_NO_MESSAGE if some have not come.
int32_t es_channel_await_answers(es_channel *channel);
// A worker with a message in ES_RESULTS, or ES_NO_MESSAGE.
int32_t es_channel_await_results(es_channel *channel);
void es_channel_drop_results(es_channel *channel);
bool es_channel_has_unread_requests(es_channel *channel, int32_t worker);

// A worker's side.
es_message es_channel_await_request(es_channel *channel, int32_t worker);
bool es_channel_reply(es_channel *channel, int32_t worker, es_channel_queue queue, int32_t kind,
                      const char *body, int64_t size);
