// Workers in processes of their own echo messages of many sizes, with and without a backlog.
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ipc/queue.h"
#include "tests/check.h"

enum { WORKERS = 3, ROUNDS = 400, LARGEST = 5 << 20 };
enum { ANSWER_IT, REPORT_IT, STOP };

static char text[WORKERS * LARGEST];

static int64_t size_of(int message) {
  return message % 97 == 50 ? LARGEST : message * 7919 % (message % 5 ? 200 : 100000);
}

static void echo(int fd, int32_t worker) {
  es_channel channel = {0};
  CHECK(es_channel_open(&channel, fd, WORKERS));
  for (pid_t parent = getppid(); getppid() == parent;) {
    es_message message = es_channel_await_request(&channel, worker);
    if (message.kind == STOP) _exit(0);
    if (message.kind == ES_NO_MESSAGE) continue;
    es_channel_queue queue = message.kind == ANSWER_IT ? ES_ANSWERS : ES_RESULTS;
    CHECK(es_channel_reply(&channel, worker, queue, message.kind, message.body, message.size));
    es_channel_take(&channel, worker, ES_REQUESTS);
  }
  _exit(1);
}

static void post(es_channel *channel, int32_t kind, int64_t size) {
  CHECK(es_channel_post(channel, kind, text, (int64_t[WORKERS]){size, size, size},
                        kind == ANSWER_IT));
}

static void check_echo(es_channel *channel, int32_t worker, es_channel_queue queue, int64_t size) {
  es_message message = es_channel_peek(channel, worker, queue);
  CHECK(message.kind >= 0 && message.size == size);
  CHECK(!memcmp(message.body, text + worker * size, size));
}

int main(void) {
  for (size_t i = 0; i < sizeof text; i++) text[i] = (char)(i % 251);
  int fd = memfd_create("channel", 0);
  es_channel channel = {0};
  CHECK(!es_channel_open(&channel, fd, WORKERS));
  CHECK(!ftruncate(fd, INT64_C(1) << 32) && es_channel_open(&channel, fd, WORKERS));
  for (int32_t worker = 0; worker < WORKERS; worker++) {
    if (!fork()) echo(fd, worker);
  }

  int sent = 0, received[WORKERS] = {0}, unread = 0;
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < round % 4; i++, unread += WORKERS)
      post(&channel, REPORT_IT, size_of(sent++));
    // One message that is too large keeps the others from being sent.
    CHECK(
        !es_channel_post(&channel, STOP, text, (int64_t[WORKERS]){1, -1, INT64_C(1) << 32}, false));
    post(&channel, ANSWER_IT, size_of(round));
    int32_t with_body;
    while ((with_body = es_channel_await_answers(&channel)) == ES_NO_MESSAGE) continue;
    CHECK(with_body == (size_of(round) ? WORKERS : 0));
    check_echo(&channel, round % WORKERS, ES_ANSWERS, size_of(round));
    for (; unread > round % 7; unread--) {
      int32_t worker = es_channel_await_results(&channel);
      CHECK(worker >= 0);
      check_echo(&channel, worker, ES_RESULTS, size_of(received[worker]++));
      es_channel_take(&channel, worker, ES_RESULTS);
    }
  }
  post(&channel, REPORT_IT, 1);
  post(&channel, ANSWER_IT, 0);
  while (es_channel_await_answers(&channel) == ES_NO_MESSAGE) continue;
  es_channel_drop_results(&channel);
  CHECK(es_channel_await_results(&channel) == ES_NO_MESSAGE);

  post(&channel, STOP, 0);
  for (int i = 0, status; i < WORKERS; i++) CHECK(wait(&status) > 0 && status == 0);
  es_channel_close(&channel);
  es_channel_close(&channel);
  return 0;
}
