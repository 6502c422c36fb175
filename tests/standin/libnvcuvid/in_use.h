// Catches two threads at once on one decoder or parser.
#pragma once

#include "libcuda/state.h"

namespace standin {

class InUse {
 public:
  explicit InUse(bool& flag) : flag_(flag) {
    require(!flag, "is called while another call is at work on the same object");
    flag = true;
  }
  InUse(const InUse&) = delete;
  ~InUse() { flag_ = false; }

 private:
  bool& flag_;
};

}  // namespace standin
