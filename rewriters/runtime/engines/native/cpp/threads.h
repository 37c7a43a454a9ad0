// A pool of threads. It uses the C library alone, since the C++ library that Python has loaded may be older than ours.
#pragma once
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>

class ThreadPool {
 public:
  int threads = 1;  // the caller included

  // Calls task(0) to task(count - 1) in any order. Inside another such loop, it uses only the calling thread.
  template <class Task>
  void for_each(long count, const Task& task) {
    Job job{[](const void* of, long index) { (*static_cast<const Task*>(of))(index); }, &task, count, 0, 0, {}};
    run(job);
  }

  // A forked child has none of the workers, and may have inherited a held lock.
  void reset_after_fork() {
    const int wanted = threads;
    *this = ThreadPool{};
    threads = wanted;
  }

 private:
  // A layer of a circuit takes microseconds, and waking a thread longer, so workers wait this long before they sleep.
  static constexpr long SPIN_NANOSECONDS = 100'000;

  struct Job {
    void (*call)(const void*, long);
    const void* task;
    long count, next;
    int helpers;
    fenv_t rounding;  // XLA flushes tiny numbers to zero, and all threads must do the same

    void work() {
      for (long index; (index = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < count;) call(task, index);
    }
  };

  pthread_mutex_t in_use_ = PTHREAD_MUTEX_INITIALIZER, lock_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t posted_ = PTHREAD_COND_INITIALIZER;
  Job* job_ = nullptr;
  long jobs_posted_ = 0;
  int workers_ = 0;

  void run(Job& job) {
    if (job.count < 2 || threads < 2 || pthread_mutex_trylock(&in_use_)) return job.work();
    for (pthread_t worker; workers_ < threads - 1 && workers_ < job.count - 1; workers_++) {
      if (pthread_create(&worker, nullptr, serve, this)) break;
      pthread_detach(worker);
    }
    fegetenv(&job.rounding);
    post(&job);
    job.work();
    post(nullptr);
    while (__atomic_load_n(&job.helpers, __ATOMIC_ACQUIRE)) sched_yield();
    pthread_mutex_unlock(&in_use_);
  }

  void post(Job* job) {
    pthread_mutex_lock(&lock_);
    job_ = job;
    if (job) __atomic_fetch_add(&jobs_posted_, 1, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock_);
    if (job) pthread_cond_broadcast(&posted_);
  }

  static long nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1'000'000'000L + now.tv_nsec;
  }

  // Waits for a job after the `seen` first ones. Returns null if that has ended already.
  Job* join_next(long& seen) {
    const long until = nanoseconds() + SPIN_NANOSECONDS;
    while (__atomic_load_n(&jobs_posted_, __ATOMIC_ACQUIRE) == seen && nanoseconds() < until) sched_yield();
    pthread_mutex_lock(&lock_);
    while (jobs_posted_ == seen) pthread_cond_wait(&posted_, &lock_);
    seen = jobs_posted_;
    Job* job = job_;
    if (job) __atomic_fetch_add(&job->helpers, 1, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&lock_);
    return job;
  }

  static void* serve(void* pool) {
    for (long seen = 0;;) {
      if (Job* job = static_cast<ThreadPool*>(pool)->join_next(seen)) {
        fesetenv(&job->rounding);
        job->work();
        __atomic_fetch_sub(&job->helpers, 1, __ATOMIC_RELEASE);
      }
    }
  }
};

static ThreadPool pool;

// Sums are split into at most this many parts, whatever the number of threads, and the parts are added in order.
constexpr long MOST_PARTS = 256;

inline long parts_for(long items) { return items < MOST_PARTS ? items : MOST_PARTS; }
