// Letters between the process engine's caller and its workers, through one sparse shared file.
//
// Each worker has three queues, each with one writer and one reader. A writer never waits for
// room, a post reaches all of its workers in one call, and reading a letter does not remove it.
// So a signal handler that raises between two calls can neither lose a letter nor repeat one.
// Every wait ends after 50 ms, or with a signal, so that the caller can look at both.

typedef enum es_mail_queue { ES_REQUESTS, ES_ANSWERS, ES_RESULTS, ES_MAIL_QUEUES } es_mail_queue;

typedef struct es_letter {
  int32_t kind;  // the sender's choice, 0 or more; or one of the two below
  int64_t size;
  const char *body;  // valid until the letter is taken
} es_letter;

enum { ES_NO_LETTER = -1, ES_NO_ROOM = -2 };

// One process's view. Start with all zeros.
typedef struct es_mail {
  int32_t workers;
  uint32_t answers_due;  // counted from the start, like the answers themselves
  int32_t sleeps_due;
  int32_t next_reporter;
  struct es_mail_board *board;
  struct es_queue_end *ends;
} es_mail;

// `fd` must stay open while letters are sent or read. Its size bounds that of a letter.
bool es_mail_open(es_mail *mail, int fd, int32_t workers);
void es_mail_close(es_mail *mail);

es_letter es_mail_peek(es_mail *mail, int32_t worker, es_mail_queue queue);
void es_mail_take(es_mail *mail, int32_t worker, es_mail_queue queue);

// The caller's side. `sizes` has an entry per worker, negative for no letter, and `bodies` holds
// the letters end to end. A post fails only where es_mail_reserve would. One that awaits answers
// drops the earlier ones, which must all have come.
bool es_mail_reserve(es_mail *mail, const int64_t *sizes);
bool es_mail_post(es_mail *mail, int32_t kind, const char *bodies, const int64_t *sizes,
                  bool awaits_answers);
// How many of the last post's answers have a body, or ES_NO_LETTER if some have not come.
int32_t es_mail_await_answers(es_mail *mail);
// A worker with a letter in ES_RESULTS, or ES_NO_LETTER.
int32_t es_mail_await_results(es_mail *mail);
void es_mail_drop_results(es_mail *mail);
bool es_mail_has_unread_requests(es_mail *mail, int32_t worker);

// A worker's side.
es_letter es_mail_await_request(es_mail *mail, int32_t worker);
bool es_mail_reply(es_mail *mail, int32_t worker, es_mail_queue queue, int32_t kind,
                   const char *body, int64_t size);
