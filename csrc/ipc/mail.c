#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "ipc/queue.h"

// An idle CPU is slow to wake, so both sides stay awake while steps follow each other closely.
enum { WORKER_SPIN_NS = 500000, CALLER_SPIN_NS = 200000, LARGEST_PAGE = 1 << 16 };

typedef struct desk {
  es_shared_queue queues[ES_MAIL_QUEUES];
  _Atomic int cpu;  // where its worker last waited
} desk;

typedef struct es_mail_board {
  es_bell replies[ES_MAIL_QUEUES];  // of all workers together
  desk desks[];
} board;

static int64_t board_size(int32_t workers) {
  int64_t size = sizeof(board) + workers * sizeof(desk);
  return (size / LARGEST_PAGE + 1) * LARGEST_PAGE;
}

static es_queue_end *end_of(es_mail *mail, int32_t worker, es_mail_queue queue) {
  return &mail->ends[worker * ES_MAIL_QUEUES + queue];
}

bool es_mail_open(es_mail *mail, int fd, int32_t workers) {
  struct stat file;
  int64_t start = board_size(workers), queues = (int64_t)workers * ES_MAIL_QUEUES;
  if (fstat(fd, &file) || file.st_size < start + 2 * queues * LARGEST_PAGE) return false;
  int64_t span = (file.st_size - start) / (2 * queues) / LARGEST_PAGE * LARGEST_PAGE;
  if (!(mail->ends = calloc(queues, sizeof *mail->ends))) return false;
  board *shared = mmap(NULL, start, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (shared == MAP_FAILED) return false;
  for (int64_t i = 0; i < queues; i++) {
    es_shared_queue *queue = &shared->desks[i / ES_MAIL_QUEUES].queues[i % ES_MAIL_QUEUES];
    mail->ends[i] =
        (es_queue_end){.shared = queue, .fd = fd, .offset = start + 2 * i * span, .span = span};
  }
  mail->board = shared;
  mail->workers = workers;
  return true;
}

void es_mail_close(es_mail *mail) {
  for (int32_t i = 0; i < mail->workers * ES_MAIL_QUEUES; i++) es_queue_unmap(&mail->ends[i]);
  if (mail->board) munmap(mail->board, board_size(mail->workers));
  free(mail->ends);
  *mail = (es_mail){0};
}

es_letter es_mail_peek(es_mail *mail, int32_t worker, es_mail_queue queue) {
  return es_queue_peek(end_of(mail, worker, queue));
}

void es_mail_take(es_mail *mail, int32_t worker, es_mail_queue queue) {
  es_queue_take(end_of(mail, worker, queue));
}

bool es_mail_reserve(es_mail *mail, const int64_t *sizes) {
  for (int32_t i = 0; i < mail->workers; i++) {
    if (sizes[i] >= 0 && !es_queue_reserve(end_of(mail, i, ES_REQUESTS), sizes[i])) return false;
  }
  return true;
}

static void wake_workers(es_mail *mail, int cpu, bool those_on_it) {
  for (desk *at = mail->board->desks; at < mail->board->desks + mail->workers; at++) {
    if ((at->cpu == cpu) == those_on_it) es_bell_wake(&at->queues[ES_REQUESTS].written);
  }
}

bool es_mail_post(es_mail *mail, int32_t kind, const char *bodies, const int64_t *sizes,
                  bool awaits_answers) {
  if (!es_mail_reserve(mail, sizes)) return false;
  for (int32_t i = 0; i < mail->workers; i++) {
    if (awaits_answers) es_mail_take(mail, i, ES_ANSWERS);
    if (sizes[i] < 0) continue;
    es_queue_write(end_of(mail, i, ES_REQUESTS), kind, bodies, sizes[i]);
    bodies += sizes[i];
    mail->answers_due += awaits_answers;
  }
  // A worker on the caller's own CPU comes last: once woken it may take the CPU over. A worker
  // that changes its `cpu` meanwhile is awake, and will see its letter.
  int cpu = sched_getcpu();
  wake_workers(mail, cpu, false);
  wake_workers(mail, cpu, true);
  return true;
}

// Where workers share a CPU, the caller leaves its own idle, so that the kernel moves one there.
static int64_t callers_spin(const es_mail *mail) {
  cpu_set_t taken;
  CPU_ZERO(&taken);
  for (int32_t i = 0; i < mail->workers; i++) {
    int cpu = mail->board->desks[i].cpu;
    if (CPU_ISSET(cpu, &taken)) return 0;
    CPU_SET(cpu, &taken);
  }
  return CALLER_SPIN_NS;
}

int32_t es_mail_await_answers(es_mail *mail) {
  es_bell *bell = &mail->board->replies[ES_ANSWERS];
  if (!es_bell_wait(bell, mail->answers_due, callers_spin(mail), &mail->sleeps_due)) {
    return ES_NO_LETTER;
  }
  int32_t with_body = 0;
  for (int32_t i = 0; i < mail->workers; i++) {
    es_letter answer = es_mail_peek(mail, i, ES_ANSWERS);
    with_body += answer.size > 0 || answer.kind == ES_NO_ROOM;
  }
  return with_body;
}

static int32_t next_reporter(es_mail *mail) {
  for (int32_t tried = 0; tried < mail->workers; tried++) {
    int32_t worker = mail->next_reporter;
    mail->next_reporter = (worker + 1) % mail->workers;
    if (!es_queue_is_empty(end_of(mail, worker, ES_RESULTS))) return worker;
  }
  return ES_NO_LETTER;
}

int32_t es_mail_await_results(es_mail *mail) {
  es_bell *bell = &mail->board->replies[ES_RESULTS];
  uint32_t seen = bell->rings;
  int32_t worker = next_reporter(mail);
  if (worker != ES_NO_LETTER) return worker;
  es_bell_wait(bell, seen + 1, callers_spin(mail), &mail->sleeps_due);
  return next_reporter(mail);
}

void es_mail_drop_results(es_mail *mail) {
  for (int32_t i = 0; i < mail->workers; i++) {
    while (es_mail_peek(mail, i, ES_RESULTS).kind >= 0) es_mail_take(mail, i, ES_RESULTS);
  }
}

bool es_mail_has_unread_requests(es_mail *mail, int32_t worker) {
  return !es_queue_is_empty(end_of(mail, worker, ES_REQUESTS));
}

es_letter es_mail_await_request(es_mail *mail, int32_t worker) {
  es_queue_end *end = end_of(mail, worker, ES_REQUESTS);
  desk *own = &mail->board->desks[worker];
  int cpu = sched_getcpu();
  if (own->cpu != cpu) own->cpu = cpu;
  es_bell_wait(&end->shared->written, end->shared->taken + 1, WORKER_SPIN_NS, &mail->sleeps_due);
  return es_queue_peek(end);
}

bool es_mail_reply(es_mail *mail, int32_t worker, es_mail_queue queue, int32_t kind,
                   const char *body, int64_t size) {
  es_queue_end *end = end_of(mail, worker, queue);
  if (!es_queue_reserve(end, size)) return false;
  es_queue_write(end, kind, body, size);
  es_bell_ring(&mail->board->replies[queue]);
  es_bell_wake(&mail->board->replies[queue]);
  return true;
}
