// Workers in processes of their own echo letters of many sizes, with and without a backlog.
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ipc/queue.h"
#include "tests/check.h"

enum { WORKERS = 3, ROUNDS = 400, LARGEST = 5 << 20 };
enum { ANSWER_IT, REPORT_IT, STOP };

static char text[WORKERS * LARGEST];

static int64_t size_of(int letter) {
  return letter % 97 == 50 ? LARGEST : letter * 7919 % (letter % 5 ? 200 : 100000);
}

static void echo(int fd, int32_t worker) {
  es_mail mail = {0};
  CHECK(es_mail_open(&mail, fd, WORKERS));
  for (pid_t parent = getppid(); getppid() == parent;) {
    es_letter letter = es_mail_await_request(&mail, worker);
    if (letter.kind == STOP) _exit(0);
    if (letter.kind == ES_NO_LETTER) continue;
    es_mail_queue queue = letter.kind == ANSWER_IT ? ES_ANSWERS : ES_RESULTS;
    CHECK(es_mail_reply(&mail, worker, queue, letter.kind, letter.body, letter.size));
    es_mail_take(&mail, worker, ES_REQUESTS);
  }
  _exit(1);
}

static void post(es_mail *mail, int32_t kind, int64_t size) {
  CHECK(es_mail_post(mail, kind, text, (int64_t[WORKERS]){size, size, size}, kind == ANSWER_IT));
}

static void check_echo(es_mail *mail, int32_t worker, es_mail_queue queue, int64_t size) {
  es_letter letter = es_mail_peek(mail, worker, queue);
  CHECK(letter.kind >= 0 && letter.size == size);
  CHECK(!memcmp(letter.body, text + worker * size, size));
}

int main(void) {
  for (size_t i = 0; i < sizeof text; i++) text[i] = (char)(i % 251);
  int fd = memfd_create("mail", 0);
  es_mail mail = {0};
  CHECK(!es_mail_open(&mail, fd, WORKERS));
  CHECK(!ftruncate(fd, INT64_C(1) << 32) && es_mail_open(&mail, fd, WORKERS));
  for (int32_t worker = 0; worker < WORKERS; worker++) {
    if (!fork()) echo(fd, worker);
  }

  int sent = 0, received[WORKERS] = {0}, unread = 0;
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < round % 4; i++, unread += WORKERS) post(&mail, REPORT_IT, size_of(sent++));
    // One letter that is too large keeps the others from being sent.
    CHECK(!es_mail_post(&mail, STOP, text, (int64_t[WORKERS]){1, -1, INT64_C(1) << 32}, false));
    post(&mail, ANSWER_IT, size_of(round));
    int32_t with_body;
    while ((with_body = es_mail_await_answers(&mail)) == ES_NO_LETTER) continue;
    CHECK(with_body == (size_of(round) ? WORKERS : 0));
    check_echo(&mail, round % WORKERS, ES_ANSWERS, size_of(round));
    for (; unread > round % 7; unread--) {
      int32_t worker = es_mail_await_results(&mail);
      CHECK(worker >= 0);
      check_echo(&mail, worker, ES_RESULTS, size_of(received[worker]++));
      es_mail_take(&mail, worker, ES_RESULTS);
    }
  }
  post(&mail, REPORT_IT, 1);
  post(&mail, ANSWER_IT, 0);
  while (es_mail_await_answers(&mail) == ES_NO_LETTER) continue;
  es_mail_drop_results(&mail);
  CHECK(es_mail_await_results(&mail) == ES_NO_LETTER);

  post(&mail, STOP, 0);
  for (int i = 0, status; i < WORKERS; i++) CHECK(wait(&status) > 0 && status == 0);
  es_mail_close(&mail);
  es_mail_close(&mail);
  return 0;
}
