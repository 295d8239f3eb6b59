// The bookkeeping of send and recv, which in NumPy would cost more than a batch of cheap envs.
#include "pool/pool.h"

enum { BEING_CHECKED = 0xFF };

bool es_ledger_can_send(es_ledger *ledger, const int32_t *ids, int32_t count) {
  uint8_t *stages = ledger->stages;
  int32_t checked = 0;
  for (; checked < count; checked++) {
    int32_t id = ids[checked];
    if (id < 0 || id >= ledger->num_envs || stages[id] != ES_STAGE_READY) break;
    stages[id] = BEING_CHECKED;  // so that a repeated id is not ready
  }
  for (int32_t i = 0; i < checked; i++) stages[ids[i]] = ES_STAGE_READY;
  return checked == count;
}

void es_ledger_mark(es_ledger *ledger, const int32_t *ids, int32_t count, es_stage stage) {
  uint8_t *stages = ledger->stages;
  int32_t were_ready = 0, were_pending = 0;
  for (int32_t i = 0; i < count; i++) {
    were_ready += stages[ids[i]] == ES_STAGE_READY;
    were_pending += stages[ids[i]] == ES_STAGE_PENDING;
    stages[ids[i]] = (uint8_t)stage;
  }
  ledger->ready += (stage == ES_STAGE_READY ? count : 0) - were_ready;
  ledger->pending += (stage == ES_STAGE_PENDING ? count : 0) - were_pending;
}

es_event_summary es_summarise_events(const uint8_t *events, int32_t count) {
  uint8_t any = 0, only_stepped = 0, stepped_in_float64 = 0, restarted = 0;
  for (int32_t i = 0; i < count; i++) {
    any |= events[i];
    only_stepped |= (events[i] & (ES_STEPPED | ES_RESET)) == ES_STEPPED;
    restarted |= (events[i] & (ES_STEPPED | ES_RESET)) == (ES_STEPPED | ES_RESET);
    stepped_in_float64 |= (events[i] & (ES_STEPPED | ES_FLOAT32_ACTION)) == ES_STEPPED;
  }
  return (es_event_summary){.failed = any & ES_FAILED,
                            .reset = any & ES_RESET,
                            .only_stepped = only_stepped,
                            .restarted = restarted,
                            .stepped_in_float64 = stepped_in_float64};
}
