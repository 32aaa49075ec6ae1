// What the shop reads and writes. The demo's modelled machine includes this too.
#pragma once

#include <stdint.h>

enum Kind { ORDER, SEARCH, REFUND };

struct Request {
  uint32_t id;
  uint32_t customer;
  uint8_t kind;
  uint8_t coupon;  // 0 for none.
  uint8_t count;
  uint8_t items[13];
};

struct Reply {
  uint32_t id;
  int32_t cents;
};
