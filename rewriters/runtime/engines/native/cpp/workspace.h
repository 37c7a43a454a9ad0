// Working memory that each thread keeps between calls, since fresh pages cost more than a small circuit.
#pragma once
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

// A large array is fresh memory in each call, and the faults for its small pages take as long as a layer of gates.
// NumPy gives the same advice for its arrays. The kernel is free to ignore it.
inline void ask_for_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t PAGE = 4096, LEAST_BYTES = 2 << 20;
  const uintptr_t first = reinterpret_cast<uintptr_t>(memory), before = first % PAGE;
  if (bytes >= LEAST_BYTES) madvise(reinterpret_cast<void*>(first - before), before + bytes, MADV_HUGEPAGE);
#endif
}

class Workspace {
 public:
  enum Purpose { TILE, COEFFICIENTS, CHANGES, SUMS, STATES, PURPOSES };

  Workspace(Purpose purpose, size_t bytes) : kept_(of_this_thread() ? of_this_thread() + purpose : nullptr) {
    if (!kept_ || (kept_->memory && bytes <= kept_->bytes)) return;
    kept_->release();
    if (!posix_memalign(&kept_->memory, PAGE, bytes + 1)) ask_for_huge_pages(kept_->memory, kept_->bytes = bytes);
  }

  ~Workspace() {
    if (kept_ && kept_->bytes > MOST_KEPT_BYTES) kept_->release();
  }

  Workspace(const Workspace&) = delete;

  // Null if memory has run out.
  template <class Item>
  Item* as() const {
    return kept_ ? static_cast<Item*>(kept_->memory) : nullptr;
  }

 private:
  static constexpr size_t PAGE = 4096, MOST_KEPT_BYTES = 128 << 20;

  struct Kept {
    void* memory;
    size_t bytes;
    void release() { free(memory), *this = {}; }
  };

  Kept* const kept_;
  static pthread_key_t key_;
  static const int key_error_;

  static void release_all(void* kept) {
    for (int purpose = 0; purpose < PURPOSES; purpose++) static_cast<Kept*>(kept)[purpose].release();
    free(kept);
  }

  static Kept* of_this_thread() {
    if (key_error_) return nullptr;
    if (!pthread_getspecific(key_)) pthread_setspecific(key_, calloc(PURPOSES, sizeof(Kept)));
    return static_cast<Kept*>(pthread_getspecific(key_));
  }
};

pthread_key_t Workspace::key_;
const int Workspace::key_error_ = pthread_key_create(&key_, release_all);
