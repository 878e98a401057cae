// The few parts of oneTBB that Stan Math uses, on the calling thread alone.
//
// Replicas already fill the cores. Without TBB, `reduce_sum` adds in a fixed order, a model works after `fork`,
// and its library needs no other library that could clash with those a Python process has loaded.
#ifndef UBUBU_SERIAL_TBB_HPP
#define UBUBU_SERIAL_TBB_HPP

#include <cstddef>
#include <unordered_map>

namespace tbb {

struct split {};
struct simple_partitioner {};

struct task_scheduler_observer {
  void observe(bool) {}
};

struct global_control {
  enum parameter { max_allowed_parallelism };
  global_control(parameter, std::size_t) {}
};

struct task_arena {
  task_arena(int, unsigned) {}
  void initialize() {}
};

namespace this_task_arena {
template <class Work>
void isolate(const Work& work) {
  work();
}
}  // namespace this_task_arena

template <class Index>
class blocked_range {
  Index begin_, end_;

 public:
  blocked_range(Index begin, Index end, std::size_t = 1) : begin_(begin), end_(end) {}
  Index begin() const { return begin_; }
  Index end() const { return end_; }
  Index size() const { return end_ - begin_; }
  bool empty() const { return begin_ >= end_; }
};

template <class Range, class Body>
void parallel_for(const Range& range, const Body& body) {
  body(range);
}

template <class Range, class Body>
void parallel_reduce(const Range& range, Body& body) {
  body(range);
}

template <class Range, class Body>
void parallel_deterministic_reduce(const Range& range, Body& body, simple_partitioner) {
  body(range);
}

// Only `profile` statements would use this, and the shim turns them off.
template <class... Types>
using concurrent_unordered_map = std::unordered_map<Types...>;

}  // namespace tbb

#endif
