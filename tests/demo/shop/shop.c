// A shop's server, with faults for the guides to find. Two threads read requests from stdin and write
// replies to stdout. It uses no C library, so that the demo's small model of a CPU can run all of it.
#include "shop.h"

#include "system.h"

enum { WORKERS = 2, CUSTOMERS = 1 << 20, PRODUCTS = 256, LOG_ENTRIES = 1500 };

struct Customer {
  int points;
  char name[60];
} customers[CUSTOMERS];

struct Coupon {
  int code;
  int percent;
} coupons[] = {{10, 5}, {20, 10}, {30, 25}};

struct Log {
  _Alignas(64) long used;
  struct Reply entries[LOG_ENTRIES];
  long checksum;
} logs[WORKERS];

_Alignas(64) struct Stats {
  long requests;
} stats[WORKERS];

_Alignas(64) int prices[PRODUCTS];

static inline unsigned hash(unsigned key) {
  key *= 2654435761U;
  return key >> 12;
}

// The table has 64 MiB, and is read at random.
static inline int points_of(unsigned customer) {
  unsigned slot = hash(customer);
  return customers[slot].points;
}

// The counters of both workers lie in one cache line.
static inline void count_request(int worker) { stats[worker].requests++; }

int loyalty_discount(unsigned customer) {
  enum { CENTS_PER_POINT = 2 };
  return points_of(customer) * CENTS_PER_POINT;
}

int price_basket(const struct Request* request) {
  int cents = 0;
  for (int item = 0; item < request->count; item++) {
    cents += prices[request->items[item]];
  }
  return cents;
}

const struct Coupon* find_coupon(int code) {
  for (unsigned index = 0; index < sizeof coupons / sizeof *coupons; index++) {
    if (coupons[index].code == code) return &coupons[index];
  }
  return 0;
}

int apply_coupon(int cents, int code) {
  const struct Coupon* coupon = find_coupon(code);
  // For an unknown code, there is no coupon.
  int percent = coupon->percent;
  return cents - cents * percent / 100;
}

int place_order(const struct Request* request) {
  int cents = price_basket(request) - loyalty_discount(request->customer);
  if (request->coupon != 0) cents = apply_coupon(cents, request->coupon);
  return cents;
}

int refund_order(const struct Request* request) { return -price_basket(request); }

// The price of the dearest product that is cheaper than the one asked about.
int search_catalog(const struct Request* request) {
  int limit = prices[request->items[0]];
  int best = 0;
  for (int product = 0; product < PRODUCTS; product++) {
    if (prices[product] < limit && prices[product] > best) best = prices[product];
  }
  return best;
}

long checksum_log(const struct Log* log) {
  unsigned long sum = 0;
  for (int index = 0; index < LOG_ENTRIES; index++) {
    sum = sum * 31 + hash(log->entries[index].id) + log->entries[index].cents;
  }
  return sum;
}

void save_log(struct Log* log) {
  log->checksum = checksum_log(log);
  system_call(SYS_WRITE, 3, (long)log, sizeof *log);
  system_call(SYS_FSYNC, 3, 0, 0);  // The request that fills the log waits for the disk.
  log->used = 0;
}

void log_reply(struct Log* log, struct Reply reply) {
  log->entries[log->used++] = reply;
  if (log->used == LOG_ENTRIES) save_log(log);
}

struct Reply handle_request(int worker, const struct Request* request) {
  struct Reply reply = {request->id, 0};
  count_request(worker);
  if (request->kind == ORDER) {
    reply.cents = place_order(request);
  } else if (request->kind == SEARCH) {
    reply.cents = search_catalog(request);
  } else {
    reply.cents = refund_order(request);
  }
  log_reply(&logs[worker], reply);
  return reply;
}

void serve(int worker) {
  struct Request request;
  while (system_call(SYS_READ, 0, (long)&request, sizeof request) == sizeof request) {
    struct Reply reply = handle_request(worker, &request);
    system_call(SYS_WRITE, 1, (long)&reply, sizeof reply);
  }
  system_call(SYS_EXIT, 0, 0, 0);
}

void _start(void) {
  _Alignas(64) static char stack[4096];
  for (int product = 0; product < PRODUCTS; product++) prices[product] = 600 + hash(product) % 4000;
  start_thread(serve, 1, stack + sizeof stack);
  serve(0);
}
