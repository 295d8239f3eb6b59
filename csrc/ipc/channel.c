#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "ipc/queue.h"

// An idle CPU is slow to wake, so both sides stay awake while steps follow each other closely.
enum { WORKER_SPIN_NS = 500000, CALLER_SPIN_NS = 200000, LARGEST_PAGE = 1 << 16 };

typedef struct worker_queues {
  es_shared_queue queues[ES_CHANNEL_QUEUES];
  _Atomic int cpu;  // where its worker last waited
} worker_queues;

typedef struct es_channel_shared {
  es_counter replies[ES_CHANNEL_QUEUES];  // of all workers together
  worker_queues workers[];
} shared_part;

static int64_t shared_size(int32_t workers) {
  int64_t size = sizeof(shared_part) + workers * sizeof(worker_queues);
  return (size / LARGEST_PAGE + 1) * LARGEST_PAGE;
}

static es_queue_end *end_of(es_channel *channel, int32_t worker, es_channel_queue queue) {
  return &channel->ends[worker * ES_CHANNEL_QUEUES + queue];
}

bool es_channel_open(es_channel *channel, int fd, int32_t workers) {
  struct stat file;
  int64_t start = shared_size(workers), queues = (int64_t)workers * ES_CHANNEL_QUEUES;
  if (fstat(fd, &file) || file.st_size < start + 2 * queues * LARGEST_PAGE) return false;
  int64_t span = (file.st_size - start) / (2 * queues) / LARGEST_PAGE * LARGEST_PAGE;
  if (!(channel->ends = calloc(queues, sizeof *channel->ends))) return false;
  shared_part *shared = mmap(NULL, start, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (shared == MAP_FAILED) return false;
  for (int64_t i = 0; i < queues; i++) {
    es_shared_queue *queue = &shared->workers[i / ES_CHANNEL_QUEUES].queues[i % ES_CHANNEL_QUEUES];
    channel->ends[i] =
        (es_queue_end){.shared = queue, .fd = fd, .offset = start + 2 * i * span, .span = span};
  }
  channel->shared = shared;
  channel->workers = workers;
  return true;
}

void es_channel_close(es_channel *channel) {
  for (int32_t i = 0; i < channel->workers * ES_CHANNEL_QUEUES; i++)
    es_queue_unmap(&channel->ends[i]);
  if (channel->shared) munmap(channel->shared, shared_size(channel->workers));
  free(channel->ends);
  *channel = (es_channel){0};
}

es_message es_channel_peek(es_channel *channel, int32_t worker, es_channel_queue queue) {
  return es_queue_peek(end_of(channel, worker, queue));
}

void es_channel_take(es_channel *channel, int32_t worker, es_channel_queue queue) {
  es_queue_take(end_of(channel, worker, queue));
}

bool es_channel_reserve(es_channel *channel, const int64_t *sizes) {
  for (int32_t i = 0; i < channel->workers; i++) {
    if (sizes[i] >= 0 && !es_queue_reserve(end_of(channel, i, ES_REQUESTS), sizes[i])) return false;
  }
  return true;
}

static void wake_workers(es_channel *channel, int cpu, bool those_on_it) {
  for (worker_queues *at = channel->shared->workers;
       at < channel->shared->workers + channel->workers; at++) {
    if ((at->cpu == cpu) == those_on_it) es_counter_wake(&at->queues[ES_REQUESTS].written);
  }
}

bool es_channel_post(es_channel *channel, int32_t kind, const char *bodies, const int64_t *sizes,
                     bool awaits_answers) {
  if (!es_channel_reserve(channel, sizes)) return false;
  for (int32_t i = 0; i < channel->workers; i++) {
    if (awaits_answers) es_channel_take(channel, i, ES_ANSWERS);
    if (sizes[i] < 0) continue;
    es_queue_write(end_of(channel, i, ES_REQUESTS), kind, bodies, sizes[i]);
    bodies += sizes[i];
    channel->answers_due += awaits_answers;
  }
  // A worker on the caller's own CPU comes last: once woken it may take the CPU over. A worker
  // that changes its `cpu` meanwhile is awake, and will see its message.
  int cpu = sched_getcpu();
  wake_workers(channel, cpu, false);
  wake_workers(channel, cpu, true);
  return true;
}

// Where workers share a CPU, the caller leaves its own idle, so that the kernel moves one there.
static int64_t callers_spin(const es_channel *channel) {
  cpu_set_t taken;
  CPU_ZERO(&taken);
  for (int32_t i = 0; i < channel->workers; i++) {
    int cpu = channel->shared->workers[i].cpu;
    if (CPU_ISSET(cpu, &taken)) return 0;
    CPU_SET(cpu, &taken);
  }
  return CALLER_SPIN_NS;
}

int32_t es_channel_await_answers(es_channel *channel) {
  es_counter *counter = &channel->shared->replies[ES_ANSWERS];
  if (!es_counter_wait(counter, channel->answers_due, callers_spin(channel),
                       &channel->sleeps_due)) {
    return ES_NO_MESSAGE;
  }
  int32_t with_body = 0;
  for (int32_t i = 0; i < channel->workers; i++) {
    es_message answer = es_channel_peek(channel, i, ES_ANSWERS);
    with_body += answer.size > 0 || answer.kind == ES_NO_ROOM;
  }
  return with_body;
}

static int32_t next_sender(es_channel *channel) {
  for (int32_t tried = 0; tried < channel->workers; tried++) {
    int32_t worker = channel->next_sender;
    channel->next_sender = (worker + 1) % channel->workers;
    if (!es_queue_is_empty(end_of(channel, worker, ES_RESULTS))) return worker;
  }
  return ES_NO_MESSAGE;
}

int32_t es_channel_await_results(es_channel *channel) {
  es_counter *counter = &channel->shared->replies[ES_RESULTS];
  uint32_t seen = counter->count;
  int32_t worker = next_sender(channel);
  if (worker != ES_NO_MESSAGE) return worker;
  es_counter_wait(counter, seen + 1, callers_spin(channel), &channel->sleeps_due);
  return next_sender(channel);
}

void es_channel_drop_results(es_channel *channel) {
  for (int32_t i = 0; i < channel->workers; i++) {
    while (es_channel_peek(channel, i, ES_RESULTS).kind >= 0)
      es_channel_take(channel, i, ES_RESULTS);
  }
}

bool es_channel_has_unread_requests(es_channel *channel, int32_t worker) {
  return !es_queue_is_empty(end_of(channel, worker, ES_REQUESTS));
}

es_message es_channel_await_request(es_channel *channel, int32_t worker) {
  es_queue_end *end = end_of(channel, worker, ES_REQUESTS);
  worker_queues *own = &channel->shared->workers[worker];
  int cpu = sched_getcpu();
  if (own->cpu != cpu) own->cpu = cpu;
  es_counter_wait(&end->shared->written, end->shared->taken + 1, WORKER_SPIN_NS,
                  &channel->sleeps_due);
  return es_queue_peek(end);
}

bool es_channel_reply(es_channel *channel, int32_t worker, es_channel_queue queue, int32_t kind,
                      const char *body, int64_t size) {
  es_queue_end *end = end_of(channel, worker, queue);
  if (!es_queue_reserve(end, size)) return false;
  es_queue_write(end, kind, body, size);
  es_counter_increment(&channel->shared->replies[queue]);
  es_counter_wake(&channel->shared->replies[queue]);
  return true;
}
